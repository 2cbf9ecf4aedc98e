"""Connects the dashboard app's signal receivers when Django starts."""

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class DashboardConfig(AppConfig):
    name = "dashboard"
    verbose_name = "Access"

    def ready(self) -> None:
        from dashboard.accounts import sso_expiry, usernames  # noqa: F401 - they receive signals
        from dashboard.accounts.bootstrap import ensure_groups

        post_migrate.connect(ensure_groups, sender=self)
