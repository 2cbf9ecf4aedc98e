"""The layouts that `pilothouse manifests` offers, and what sets them apart."""

from enum import StrEnum


class Layout(StrEnum):
    FLEET = "fleet"  # A Deployment for each role, with an external PostgreSQL and Redis.
    MANAGER = "manager"  # Only managers, which report to another installation's dashboard.
    SINGLE = "single"  # Every role in one pod, with SQLite on a volume and a private Redis.
    BARE = "bare"  # Only managers, with no dashboard.

    @property
    def has_dashboard(self) -> bool:
        """Whether the managers report to a dashboard: their own, or another installation's."""
        return self.serves_dashboard or self.joins_dashboard

    @property
    def serves_dashboard(self) -> bool:
        """Whether one of the installation's own pods serves the pages and the API."""
        return self.is_one_pod or self.has_dashboard_pods

    @property
    def joins_dashboard(self) -> bool:
        """Whether the managers report to the dashboard of another installation."""
        return self is Layout.MANAGER

    @property
    def has_dashboard_pods(self) -> bool:
        """Whether the web and worker roles have Deployments of their own."""
        return self is Layout.FLEET

    @property
    def is_one_pod(self) -> bool:
        """Whether the manager's pod also plays the web and worker roles."""
        return self is Layout.SINGLE

    @property
    def needs_database(self) -> bool:
        """Whether the user must provide the URLs of a PostgreSQL and a Redis."""
        return self.has_dashboard and not self.is_one_pod
