"""A row for each reconcile, and the roll-ups that charts and counts read instead of the rows."""

from django.db import models

from controllers_app.models.registry import Controller
from core_app.history.rollups import Rollups
from core_app.history.search_columns import SearchedFields
from core_app.history.tables import (
    NEWEST_FIRST,
    WAITING,
    Record,
    Rollup,
    history_indexes,
    search_column,
)
from pilothouse.reports.records import FAILURES

_ENDINGS = {
    "success": "succeeded",
    "requeue": "asked to be requeued",
    "gone": "found that the object was gone",
    "stale": "had a write refused as out of date",
    "terminal": "failed with a terminal error",
    "error": "failed",
    "timeout": "timed out",
    WAITING: "asked to wait and try again",
}


class Reconcile(Record):
    OPERATOR_LOOKUP = "controller__operator__name"
    OWNER = "controller"
    CONTENT = ("error", "triggers", "writes")
    SEARCHED = SearchedFields(
        text=["error"], values=["kind", "uid", "outcome", "triggers", "writes"], has_logs=True
    )
    WAITS = models.Q(outcome="error", waiting=True)

    class Outcome(models.TextChoices):
        SUCCESS = "success"
        REQUEUE = "requeue"
        GONE = "gone"
        STALE = "stale"
        TERMINAL = "terminal"
        ERROR = "error"
        TIMEOUT = "timeout"

    RESULTS = (*Outcome.values, WAITING)

    controller = models.ForeignKey(
        Controller, models.CASCADE, related_name="reconciles", db_index=False
    )
    outcome = models.TextField(choices=Outcome)
    queued_ms = models.FloatField()
    attempt = models.BigIntegerField()
    next_at = models.DateTimeField(null=True)
    error = models.TextField()
    # Whether the error only says what the run waits for. It is None for an older release's runs.
    waiting = models.BooleanField(null=True)
    triggers_omitted = models.BigIntegerField()
    writes_omitted = models.BigIntegerField()
    logs_omitted = models.BigIntegerField()
    triggers = models.JSONField()  # A list of `Trigger`.
    writes = models.JSONField()  # A list of `Write`.
    tasks_omitted = models.BigIntegerField()
    # A list of `Task`. It is empty unless a playbook or a kopf handler ran.
    tasks = models.JSONField()
    logs = models.JSONField()  # A list of `LogLine`.
    traceback = models.TextField()
    trace_id = models.TextField(null=True)  # noqa: DJ001 - None if the run was not traced
    search_logs = search_column()
    search_long_logs = search_column()

    class Meta:
        ordering = NEWEST_FIRST
        indexes = [
            *history_indexes("reconcile", "controller", also_held=["waiting"]),
            models.Index(
                fields=["id"],
                condition=models.Q(search_long_logs__isnull=False),
                name="reconcile_long_logs",
            ),
        ]
        permissions = [("view_logs", "Can view logs and tracebacks")]

    def __str__(self) -> str:
        return f"reconcile {self.pk}"

    @property
    def result(self) -> str:
        """What pages show: the outcome, or `waiting` if the error only asked to wait."""
        return WAITING if self.waiting and self.outcome == self.Outcome.ERROR else self.outcome

    @property
    def ending(self) -> str:
        """How the run ended, as the words that follow "The run"."""
        return _ENDINGS[self.result]

    @property
    def called_kopf_handlers(self) -> bool:
        """Whether kopf handlers ran. They may have made writes that the record does not show."""
        return any("source" in task for task in self.tasks)


class ReconcileRollup(Rollup):
    OPERATOR_LOOKUP = "controller__operator__name"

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
    waits = models.BigIntegerField(default=0)  # Waits are also counted in `error`.

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["controller", "span", "start"], name="reconcile_rollup_key"
            )
        ]
        indexes = [models.Index(fields=["span", "start"], name="reconcile_rollup_time")]


RECONCILE_ROLLUPS = Rollups(
    ReconcileRollup, "controller_id", Reconcile.Outcome.values, FAILURES, has_waits=True
)
