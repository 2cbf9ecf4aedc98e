"""The workers' Celery app. Managers never import it, so it cannot clash with an operator's own.

Start a worker with `celery -A dashboard.celery worker -P solo --without-gossip --without-mingle
--without-heartbeat`. No beat process is needed: each worker runs the periodic tasks itself.
"""

import os

from celery import Celery, signals
from django.conf import settings

from dashboard.collection.broker import connection_settings
from dashboard.database.connections import limit_waits
from dashboard.scheduler import Scheduler
from pilothouse.reports.wire import QUEUE_VERSIONS, queue_name

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
# Django's system checks would import every view into a process that serves none.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")


def _broker() -> dict[str, object]:
    url, options = connection_settings(settings.REDIS_URL)
    return {"broker_url": url, "broker_transport_options": options}


app = Celery("pilothouse")
app.add_defaults(_broker)
app.conf.update(
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_acks_late=True,
    task_default_queue=queue_name(),
    task_queues={name: {} for name in QUEUE_VERSIONS},
    task_ignore_result=True,
    task_reject_on_worker_lost=True,
    # This only silences a deprecation warning. The solo pool notices a lost connection only between
    # tasks, when there is no task to cancel.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    # With remote control on, a restart of Redis crashes the worker.
    worker_enable_remote_control=False,
    # With a prefetch limit, a worker whose acknowledgements have failed takes no more tasks.
    worker_prefetch_multiplier=0,
    # Otherwise Celery reconnects to the database for every task.
    CELERY_DB_REUSE_MAX=10_000,
)
app.autodiscover_tasks(["dashboard.collection", "dashboard.checks", "dashboard.notifications"])
app.steps["worker"].add(Scheduler)


@signals.task_prerun.connect
def _limit_waits(**_: object) -> None:
    limit_waits()
