"""The app's registration with Django."""

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        from dashboard.accounts import lapsing  # noqa: F401 - it receives a signal
        from dashboard.accounts.bootstrap import ensure_groups

        post_migrate.connect(ensure_groups, sender=self)
