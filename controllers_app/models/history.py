"""A row per reconcile, and the roll-ups that charts and counts read instead of the rows."""

from collections.abc import Sequence
from typing import Any

import orjson
from django.db import models
from django.db.models.expressions import Col

from controllers_app.models.registry import Controller

NEWEST_FIRST = ["-started_at", "-id"]


def history_index(name: str, *fields: str, also: Sequence[str] = ()) -> models.Index:
    """Serves a filter on the fields, newest first. Ascending, so that inserts only append.

    A second filter on one of `also` is settled in the index, without reading each row.
    """
    return models.Index(fields=[*fields, "started_at", "id", *also], name=name)


class QuickJSONField(models.JSONField[Any, Any]):
    """A page of the API parses thousands of these. To migrations it is a plain JSONField."""

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        if value is not None and isinstance(expression, Col):
            return orjson.loads(value)
        return super().from_db_value(value, expression, connection)

    def deconstruct(self) -> Any:
        name, _, args, options = super().deconstruct()
        return name, "django.db.models.JSONField", args, options


class Record(models.Model):
    """What a reconcile and an admission have in common."""

    started_at = models.DateTimeField()
    duration_ms = models.FloatField()
    api_version = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()

    class Meta:
        abstract = True


class Reconcile(Record):
    class Outcome(models.TextChoices):
        SUCCESS = "success"
        REQUEUE = "requeue"
        GONE = "gone"
        STALE = "stale"
        TERMINAL = "terminal"
        ERROR = "error"
        TIMEOUT = "timeout"

    controller = models.ForeignKey(
        Controller, models.CASCADE, related_name="reconciles", db_index=False
    )
    outcome = models.TextField(choices=Outcome)
    queued_ms = models.FloatField()
    attempt = models.BigIntegerField()
    next_at = models.DateTimeField(null=True)
    error = models.TextField()
    triggers_omitted = models.BigIntegerField()
    writes_omitted = models.BigIntegerField()
    logs_omitted = models.BigIntegerField()
    triggers = QuickJSONField()  # of Trigger
    writes = QuickJSONField()  # of Write
    tasks_omitted = models.BigIntegerField()
    tasks = QuickJSONField()  # of Task; empty unless a playbook ran
    logs = QuickJSONField()  # of LogLine
    traceback = models.TextField()

    class Meta:
        ordering = NEWEST_FIRST
        indexes = [
            history_index("reconcile_time", also=["outcome"]),
            history_index("reconcile_controller", "controller", also=["outcome"]),
            history_index("reconcile_outcome", "outcome", also=["controller"]),
            history_index("reconcile_kind", "kind", also=["outcome"]),
            history_index("reconcile_namespace", "namespace", also=["outcome", "controller"]),
            history_index("reconcile_name", "name", also=["namespace", "controller", "kind"]),
        ]
        permissions = [("view_logs", "Can view logs and tracebacks")]

    def __str__(self) -> str:
        return f"reconcile {self.pk}"


class Rollup(models.Model):
    """A latency histogram over one span of time. Subclasses add an owner and outcome counts."""

    class Span(models.IntegerChoices):
        ALL_TIME = 0
        MINUTE = 60
        HOUR = 3600

    span = models.IntegerField(choices=Span)
    start = models.BigIntegerField()  # seconds since the epoch, so that SQL can group it anywhere
    total_ms = models.FloatField(default=0)
    max_ms = models.FloatField(default=0)
    # Each counts what took up to that many milliseconds, and longer than the one before.
    ms_1 = models.BigIntegerField(default=0)
    ms_2 = models.BigIntegerField(default=0)
    ms_5 = models.BigIntegerField(default=0)
    ms_10 = models.BigIntegerField(default=0)
    ms_25 = models.BigIntegerField(default=0)
    ms_50 = models.BigIntegerField(default=0)
    ms_100 = models.BigIntegerField(default=0)
    ms_250 = models.BigIntegerField(default=0)
    ms_500 = models.BigIntegerField(default=0)
    ms_1000 = models.BigIntegerField(default=0)
    ms_2500 = models.BigIntegerField(default=0)
    ms_5000 = models.BigIntegerField(default=0)
    ms_10000 = models.BigIntegerField(default=0)
    ms_30000 = models.BigIntegerField(default=0)
    ms_60000 = models.BigIntegerField(default=0)
    ms_300000 = models.BigIntegerField(default=0)
    ms_more = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class ReconcileRollup(Rollup):
    controller = models.ForeignKey(
        Controller, models.CASCADE, related_name="rollups", db_index=False
    )
    success = models.BigIntegerField(default=0)
    requeue = models.BigIntegerField(default=0)
    gone = models.BigIntegerField(default=0)
    stale = models.BigIntegerField(default=0)
    terminal = models.BigIntegerField(default=0)
    error = models.BigIntegerField(default=0)
    timeout = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["controller", "span", "start"], name="reconcile_rollup_key"
            )
        ]
        indexes = [models.Index(fields=["span", "start"], name="reconcile_rollup_time")]

    def __str__(self) -> str:
        return f"controller {self.controller_id} from {self.start}"
