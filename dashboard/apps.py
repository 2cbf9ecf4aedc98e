"""Connects the dashboard app's signal receivers when Django starts."""

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        from dashboard.accounts import sso_expiry  # noqa: F401 - connects a signal receiver
        from dashboard.accounts.bootstrap import ensure_groups

        post_migrate.connect(ensure_groups, sender=self)
