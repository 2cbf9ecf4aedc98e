"""The metrics pages of operators that run elsewhere."""

from django.db import models

from controllers_app.models.managers import Manager, Operator
from core_app.scoping import ScopedModel


class ScrapeTarget(ScopedModel):
    """One `--scrape NAME=URL` of an operator, with the latest reading of that metrics page.

    The scraped operator's `Operator` row points to its target. There is no such row while another
    operator on the same cluster has the target's name.
    """

    OPERATOR_LOOKUP = "name"  # A grant on the scraped operator is enough to see its target.

    scraper = models.ForeignKey(Operator, models.CASCADE, related_name="+", db_index=False)
    name = models.TextField()
    # The scraper's leading manager, or None if no manager has reported reading the page.
    # It has no constraint, so that a target can be copied to a database without that manager.
    manager = models.ForeignKey(
        Manager,
        models.SET_NULL,
        to_field="identity",
        db_constraint=False,
        null=True,
        related_name="+",
    )
    reading = models.JSONField(null=True)  # A `ScrapeStatus`.

    class Meta:
        default_permissions = ()
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["scraper", "name"], name="scrape_target_key")
        ]
