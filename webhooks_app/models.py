"""Webhook paths, a row for each admission request, and the roll-ups of those rows."""

from typing import ClassVar, Self

from django.db import models

from controllers_app.fleet.status import Fleet
from controllers_app.models import Operator
from core_app.history.rollups import Rollups
from core_app.history.search_columns import SearchedFields
from core_app.history.tables import NEWEST_FIRST, Record, Rollup, history_indexes
from core_app.scoping import ScopedManager, ScopedModel
from pilothouse.reports.records import CONVERT
from pilothouse.reports.scrapes import Figures


class WebhookQuerySet(models.QuerySet["Webhook"]):
    def listed(self) -> Self:
        return self.filter(removed_at=None, operator__retired_at=None).select_related("operator")


WebhookManager = ScopedManager.from_queryset(WebhookQuerySet)


class Webhook(ScopedModel):
    class Type(models.TextChoices):
        MUTATING = "mutating"
        VALIDATING = "validating"
        CONVERSION = "conversion"

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="webhooks")
    path = models.TextField()
    # It is empty until a snapshot describes the path.
    type = models.TextField(choices=Type, default="")
    # A list of `HandlerInfo`, in the order in which the handlers run.
    handlers = models.JSONField(default=list)
    removed_at = models.DateTimeField(null=True)

    objects: ClassVar["WebhookManager[Self]"] = WebhookManager()

    class Meta:
        ordering = ["path", "id"]
        constraints = [models.UniqueConstraint(fields=["operator", "path"], name="webhook_key")]

    def __str__(self) -> str:
        return self.path

    @property
    def scraped(self) -> bool:
        return self.operator.scraped

    def figures(self, fleet: Fleet) -> Figures | None:
        """Return this path's figures from a scraped operator's metrics, if they are current."""
        scrape = fleet.scrape_of(self.operator) if self.scraped else None
        current = scrape.reading["webhooks"] if scrape and scrape.scraper.state == "live" else []
        return next((each for each in current if each["name"] == self.path), None)


class Admission(Record):
    OPERATOR_LOOKUP = "webhook__operator__name"
    OWNER = "webhook"
    CONTENT = (
        "operation",
        "subresource",
        "part",
        "user",
        "dry_run",
        "message",
        "paths",
        "warnings",
    )
    SEARCHED = SearchedFields(
        text=["message", "warnings"],
        values=["kind", "uid", "outcome", "user", "operation", "paths"],
    )

    class Outcome(models.TextChoices):
        ALLOWED = "allowed"  # The request was allowed, with no changes.
        PATCHED = "patched"  # The request was allowed, with changes.
        DENIED = "denied"
        ERROR = "error"  # The request was refused, because a handler failed.
        # A handler was too slow, and the failure policy Ignore let the request through.
        IGNORED = "ignored"
        UNANSWERED = "unanswered"  # The API server disconnected before the answer.

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="admissions", db_index=False)
    outcome = models.TextField(choices=Outcome)
    operation = models.TextField()
    user = models.TextField()
    dry_run = models.BooleanField()
    allowed = models.BooleanField()
    code = models.IntegerField()
    message = models.TextField()
    paths_omitted = models.BigIntegerField()
    paths = models.JSONField()
    warnings = models.JSONField()
    subresource = models.TextField(null=True)  # noqa: DJ001 - None if there is no subresource
    # Set only if the API server calls the path in several parts. Each call has its own row.
    part = models.IntegerField(null=True)
    parts = models.IntegerField(null=True)
    trace_id = models.TextField(null=True)  # noqa: DJ001 - None if it was not traced

    class Meta:
        ordering = NEWEST_FIRST
        indexes = history_indexes("admission", "webhook", "operation", "user")

    def __str__(self) -> str:
        return f"admission {self.pk}"

    @property
    def is_conversion(self) -> bool:
        return self.operation == CONVERT

    @property
    def admitted(self) -> bool | None:
        """Whether the request got past this webhook, or None if that is unknown."""
        return None if self.outcome == self.Outcome.UNANSWERED else self.allowed


class AdmissionRollup(Rollup):
    OPERATOR_LOOKUP = "webhook__operator__name"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="rollups", db_index=False)
    allowed = models.BigIntegerField(default=0)
    patched = models.BigIntegerField(default=0)
    denied = models.BigIntegerField(default=0)
    error = models.BigIntegerField(default=0)
    ignored = models.BigIntegerField(default=0)
    unanswered = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["webhook", "span", "start"], name="admission_rollup_key"
            )
        ]
        indexes = [models.Index(fields=["span", "start"], name="admission_rollup_time")]


ADMISSION_ROLLUPS = Rollups(
    AdmissionRollup,
    "webhook_id",
    Admission.Outcome.values,
    failures=("denied", "error", "ignored", "unanswered"),
)
