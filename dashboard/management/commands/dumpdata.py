"""Django's dumpdata, extended so that a dump of operators can be loaded by itself."""

from typing import Any

from django.core.management.commands import dumpdata


class Command(dumpdata.Command):
    def handle(self, *labels: str, **options: Any) -> None:
        """With operators, also dump the clusters and scrape targets that their rows point to."""
        if "controllers_app.operator" in map(str.lower, labels) and not options["primary_keys"]:
            labels = (*labels, "controllers_app.Cluster", "controllers_app.ScrapeTarget")
        super().handle(*labels, **options)
