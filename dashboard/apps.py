"""The app's registration with Django."""

from django.apps import AppConfig
from django.core.signals import request_started
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from core_app.database import describe_indexes, read_in_index_order
from dashboard import garbage


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        from dashboard.accounts.groups import ensure_groups

        post_migrate.connect(ensure_groups, sender=self)
        post_migrate.connect(_describe_history, sender=self)
        connection_created.connect(read_in_index_order)
        request_started.connect(garbage.collect_before_request)


def _describe_history(**_: object) -> None:
    from controllers_app.models import Reconcile
    from webhooks_app.models import Admission

    describe_indexes(Reconcile)
    describe_indexes(Admission)
