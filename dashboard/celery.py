"""The Celery app that carries records from managers to the database.

Start a worker with `celery -A dashboard.celery worker -P solo --without-gossip --without-mingle
--without-heartbeat`. There is no beat process: pruning rides on the snapshots.
"""

import os
import sys

from celery import Celery, signals
from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from dashboard.database.connections import limit_waits

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
# The checks would import every view into a process that serves none.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

QUEUE = "pilothouse"
TRANSPORT_OPTIONS = {
    "visibility_timeout": 10,
    "unacked_restore_interval": 2,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 10,
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
}

_import_path = sys.path.copy()
app = Celery("pilothouse")
# Celery has put the working folder first, where a user's redis.py would hide the real one.
sys.path[:] = _import_path
app.add_defaults(lambda: {"broker_url": settings.REDIS_URL})
app.conf.update(
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_transport_options=TRANSPORT_OPTIONS,
    task_acks_late=True,
    task_default_queue=QUEUE,
    task_ignore_result=True,
    task_publish_retry=False,
    task_reject_on_worker_lost=True,
    # With remote control on, a restart of Redis crashes the worker.
    worker_enable_remote_control=False,
    # With any limit, a worker whose acknowledgements failed stays up and takes nothing more.
    worker_prefetch_multiplier=0,
    # Otherwise Celery reconnects to the database for every task.
    CELERY_DB_REUSE_MAX=10_000,
)
app.autodiscover_tasks(["dashboard.collection"])


@signals.worker_init.connect
def _prepare_worker(**_: object) -> None:
    connection_created.connect(_limit_silence)


def _limit_silence(connection: BaseDatabaseWrapper, **_: object) -> None:
    """A worker that hangs or loses its host in mid-batch holds a lock that all the others need.

    Left to itself, PostgreSQL would wait for hours.
    """
    limit_waits(connection)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SET idle_in_transaction_session_timeout = '15s'; SET tcp_keepalives_idle = 10; "
                "SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3"
            )
