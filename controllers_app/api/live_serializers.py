"""Serializers for operators, and for the current state of managers, controllers and pauses."""

from typing import Any

from rest_framework import serializers

from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.fleet.health import ManagerState
from controllers_app.fleet.pauses import PauseState
from controllers_app.fleet.scopes import MAX_NAME_CHARS
from controllers_app.fleet.status import ControllerPauseState, ControllerState, ControllerStatus
from controllers_app.models import Controller, Manager, Operator, Pause
from core_app import guard, scoping
from core_app.api.fields import ClusterField, EpochField, typed
from core_app.api.protocol import StrictSerializer
from pilothouse.reports import snapshot as wire
from pilothouse.reports.findings import ClusterWebhooks
from pilothouse.reports.records import Identity, Outcome, TriggerType
from pilothouse.reports.scrapes import Figures, ScrapeStatus


class _Key(serializers.Serializer[Any]):
    namespace = serializers.CharField()
    name = serializers.CharField()


class RunningKeySerializer(_Key):
    started_at = EpochField()
    age_seconds = serializers.SerializerMethodField()
    daemon = serializers.CharField(
        default=None, allow_null=True, help_text="The daemon's id, if this is a kopf daemon"
    )

    def get_age_seconds(self, run: wire.RunningKey) -> float:
        now: float = self.context["view"].fleet.now.timestamp()
        return round(max(0, now - run["started_at"]), 3)


class WaitingKeySerializer(_Key):
    next_at = EpochField(allow_null=True)
    reason = typed(TriggerType)
    source_object = typed(
        Identity | None,
        source="source",
        help_text="The child or watched object that `reason` is about. Null for the object itself",
    )
    attempt = serializers.IntegerField()
    paused = serializers.BooleanField()


class FailingKeySerializer(_Key):
    outcome = typed(Outcome)
    error = serializers.CharField()
    failures = serializers.IntegerField()
    since = EpochField()
    next_at = EpochField(allow_null=True)


class WatchSerializer(serializers.Serializer[Any]):
    api_version = serializers.CharField()
    kind = serializers.CharField()
    namespace = serializers.CharField()
    labels = serializers.CharField()
    state = typed(wire.WatchStatus.__annotations__["state"])
    detail = serializers.CharField()
    objects = serializers.IntegerField()
    bytes = serializers.IntegerField(help_text="The size of the cached JSON")
    field_selector = serializers.CharField(source="fields")
    metadata_only = serializers.BooleanField()
    last_heard_at = EpochField(allow_null=True)
    controllers = typed(list[str])


class CertificateSerializer(serializers.Serializer[Any]):
    not_after = EpochField()
    error = serializers.CharField()


class ScrapeSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    url = serializers.CharField()
    state = typed(ScrapeStatus.__annotations__["state"])
    detail = serializers.CharField()
    read_at = EpochField(allow_null=True)
    restarts = serializers.IntegerField()
    restarted_at = EpochField(allow_null=True)


class ManagerSerializer(serializers.Serializer[Manager]):
    id = serializers.IntegerField(source="manager.pk")
    operator = serializers.CharField(source="manager.operator.name")
    cluster_name = ClusterField(source="manager.operator.cluster_name")
    identity = serializers.CharField(source="manager.identity")
    state = typed(ManagerState)
    detail = serializers.CharField()
    alive = serializers.BooleanField(allow_null=True, help_text="Null if it is silent")
    leader = serializers.BooleanField()
    started_at = serializers.DateTimeField(source="manager.started_at")
    last_seen = serializers.DateTimeField(source="manager.last_seen")
    reported_at = serializers.DateTimeField(
        source="manager.ingest_state.snapshot_at",
        allow_null=True,
        help_text="When the manager reported `cluster` and the fields after it",
    )
    broker_error = serializers.CharField(source="manager.broker_error")
    records_pending = serializers.IntegerField(source="manager.records_pending")
    records_dropped = serializers.IntegerField(source="manager.records_dropped")
    first_dropped_at = serializers.DateTimeField(source="manager.first_dropped_at", allow_null=True)
    last_dropped_at = serializers.DateTimeField(source="manager.last_dropped_at", allow_null=True)
    records_set_aside = serializers.IntegerField(source="manager.ingest_state.records_set_aside")
    cluster = typed(wire.ClusterStatus, source="snapshot.cluster", allow_null=True)
    certificate = CertificateSerializer(source="snapshot.certificate", allow_null=True)
    runnables = typed(list[wire.RunnableStatus], source="snapshot.runnables", default=list)
    lifespans = typed(list[wire.LifespanStatus], source="snapshot.lifespans", default=list)
    checks = typed(list[wire.CheckStatus], source="snapshot.checks", default=list)
    indexes = typed(list[wire.IndexInfo], source="snapshot.indexes", default=list)
    gates = typed(dict[str, bool], source="snapshot.gates", default=dict)
    watches = WatchSerializer(many=True, source="snapshot.watches", default=list)
    observed = typed(list[wire.ObservedStatus], source="snapshot.observed", default=list)
    scrapes = ScrapeSerializer(many=True, source="snapshot.scrapes", default=list)
    cluster_webhooks = typed(
        ClusterWebhooks,
        source="snapshot.cluster_webhooks",
        allow_null=True,
        help_text="Every webhook in the cluster. A user with only grants sees those that call "
        "this operator. Only a leader lists them",
    )

    def to_representation(self, instance: Manager) -> dict[str, Any]:
        return super().to_representation(self.context["view"].fleet.manager(instance))


class ControllerSerializer(serializers.Serializer[Controller]):
    id = serializers.IntegerField(source="controller.pk")
    operator = serializers.CharField(source="controller.operator.name")
    cluster = ClusterField(source="controller.operator.cluster_name")
    name = serializers.CharField(source="controller.name")
    api_version = serializers.CharField(source="controller.api_version")
    kind = serializers.CharField(source="controller.kind")
    source = serializers.SerializerMethodField(help_text="Null if it is scraped")  # type: ignore[assignment]
    scraped = serializers.BooleanField(source="controller.scraped")
    metrics = typed(Figures | None, source="figures", help_text="Null unless it is scraped")
    handler = serializers.CharField(source="controller.handler")
    handlers = typed(
        list[wire.KopfHandlerInfo], source="controller.handlers", help_text="Its kopf handlers"
    )
    watches = typed(list[wire.WatchedKind], source="controller.watches")
    workers = serializers.IntegerField(
        source="controller.workers", help_text="0 if that is unknown"
    )
    timeout = serializers.FloatField(source="controller.timeout", allow_null=True)
    period = serializers.FloatField(source="controller.period", allow_null=True)
    state = typed(ControllerState)
    detail = serializers.CharField()
    alive = serializers.BooleanField(
        allow_null=True, help_text="Whether a manager runs it. Null if that is unknown"
    )
    sources = typed(
        list[wire.SourceStatus],
        source="report.sources",
        default=list,
        help_text="The kinds that it watches, and how many objects of each belong to it",
    )
    stale = serializers.BooleanField(help_text="The manager is up, but its last report is old")
    pause_state = typed(ControllerPauseState | None)
    queue_depth = serializers.SerializerMethodField()
    running = RunningKeySerializer(many=True, source="report.running", default=list)
    waiting = WaitingKeySerializer(many=True, source="report.waiting", default=list)
    waiting_count = serializers.IntegerField(source="report.waiting_count", default=0)
    paused_count = serializers.IntegerField(source="report.paused_count", default=0)
    failing = FailingKeySerializer(many=True, source="report.failing", default=list)
    failing_count = serializers.IntegerField(source="report.failing_count", default=0)
    counts = serializers.SerializerMethodField(
        help_text="Reconciles ever stored, or counted by its metrics, by outcome"
    )

    def get_source(self, status: ControllerStatus) -> str | None:
        return None if status.controller.scraped else status.controller.source

    def get_queue_depth(self, status: ControllerStatus) -> int:
        known = status.report or status.figures
        return known["queue_depth"] or 0 if known else 0

    def get_counts(self, status: ControllerStatus) -> dict[str, int]:
        counts = dict(self.context["view"].totals[status.controller.pk].counts)
        if (figures := status.figures) and figures["errors"] is not None:
            counts |= {"error": figures["errors"], "requeue": figures["requeues"] or 0}
            counts["success"] = (figures["total"] or 0) - counts["error"] - counts["requeue"]
        return counts

    def to_representation(self, instance: Controller) -> dict[str, Any]:
        return super().to_representation(self.context["view"].fleet.controller(instance))


class PauseSerializer(serializers.Serializer[Pause]):
    id = serializers.IntegerField(source="pause.pk")
    controller = serializers.IntegerField(
        source="pause.controller_id", help_text="The controller's id"
    )
    controller_name = serializers.CharField(source="pause.controller.name")
    operator = serializers.CharField(source="pause.controller.operator.name")
    cluster = serializers.CharField(
        source="pause.cluster", allow_null=True, help_text="Null if it is for all clusters"
    )
    clusters = typed(list[str], help_text="The clusters on which it is in force")
    namespace = serializers.CharField(source="pause.namespace")
    name = serializers.CharField(source="pause.name")
    reason = serializers.CharField(source="pause.reason")
    by = serializers.CharField(source="pause.by")
    created_at = serializers.DateTimeField(source="pause.created_at")
    expires_at = serializers.DateTimeField(source="pause.expires_at", allow_null=True)
    state = typed(PauseState)
    detail = serializers.CharField()
    waiting_for = RunningKeySerializer(many=True)
    held_deletions = typed(list[wire.HeldDeletion])

    def to_representation(self, instance: Pause) -> dict[str, Any]:
        return super().to_representation(self.context["view"].fleet.pause(instance))


class _OptionalText(serializers.CharField):
    def __init__(self, max_length: int, help_text: str | None = None) -> None:
        super().__init__(
            help_text=help_text,
            max_length=max_length,
            default="",
            allow_blank=True,
            allow_null=True,
            trim_whitespace=False,
        )

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return super().run_validation(data) or ""


class NewReconcileSerializer(StrictSerializer):
    namespace = _OptionalText(MAX_NAME_CHARS)
    name = _OptionalText(MAX_NAME_CHARS)
    reason = _OptionalText(MAX_REASON_CHARS)


class NewPauseSerializer(StrictSerializer):
    controller = serializers.IntegerField(help_text="The controller's id on any of its clusters")
    cluster = _OptionalText(MAX_NAME_CHARS, "Pause only on this cluster. The default is all")
    namespace = _OptionalText(MAX_NAME_CHARS)
    name = _OptionalText(MAX_NAME_CHARS)
    reason = serializers.CharField(max_length=MAX_REASON_CHARS)
    expires_at = serializers.DateTimeField(default=None, allow_null=True)

    def validate_controller(self, pk: int) -> Controller:
        if controller := Controller.objects.filter(pk=pk).first():
            return controller
        unknown = serializers.ValidationError(f"No controller has the id {pk}.")
        raise guard.refusal_of_missing_row() or unknown


class RequestedSerializer(serializers.Serializer[Any]):
    created = serializers.BooleanField(help_text="False if the same request was already waiting")
    queued = serializers.IntegerField(
        allow_null=True,
        help_text="The number of objects queued. Null if no running manager has answered",
    )
    detail = serializers.CharField()


class OperatorSerializer(serializers.ModelSerializer[Operator]):
    cluster = ClusterField(source="cluster_name")
    cluster_uid = serializers.SerializerMethodField(help_text="Empty if it is unknown")
    scraped_by = serializers.SerializerMethodField(
        help_text="For a scraped operator, the operator whose manager reads its metrics, "
        "or an empty string if you may not see that one",
    )

    class Meta:
        model = Operator
        fields = ["id", "name", "cluster", "cluster_uid", "retired_at", "scraped_by"]
        read_only_fields = fields

    def get_cluster_uid(self, operator: Operator) -> str:
        return operator.cluster.uid or "" if operator.cluster else ""

    def get_scraped_by(self, operator: Operator) -> str | None:
        if operator.scrape_target is None:
            return None
        scraper = operator.scrape_target.scraper
        return scraper.name if scraper.name in scoping.visible_operators() else ""
