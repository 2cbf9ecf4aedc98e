"""The `explain/` route."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controllers_app.api.handlers import HandlerAnswerSerializer
from controllers_app.api.judgements import JudgementFields
from controllers_app.api.objects import ControllerFields, LastRunSerializer
from controllers_app.api.reasons import ReasonSerializer
from controllers_app.explain.answers import Explainer
from controllers_app.explain.kinds import find_kind
from controllers_app.explain.manager_client import ManagerClient
from controllers_app.explain.targets import resolve_target
from controllers_app.fleet.status import Fleet
from controllers_app.models import Operator, Reconcile
from controllers_app.search import owners
from core_app.api.fields import EpochField, typed
from core_app.api.listing import Route
from core_app.search import fields
from core_app.validation import ActionError
from pilothouse.reports.explanations import ObjectState, Owner
from pilothouse.reports.health import Health
from pilothouse.reports.records import Identity


class TargetFields(serializers.Serializer[Any]):
    api_version = serializers.CharField(source="target.api_version")
    kind = serializers.CharField(source="target.kind")
    namespace = serializers.CharField(source="target.namespace")
    name = serializers.CharField(source="target.name")


class ExplanationSerializer(ControllerFields, JudgementFields, TargetFields):
    state = typed(ObjectState, source="answer.state")
    message = serializers.CharField(source="answer.message")
    fix = serializers.CharField(source="answer.fix")
    since = EpochField(source="answer.since", allow_null=True)
    next_at = EpochField(source="answer.next_at", allow_null=True)
    last_run = LastRunSerializer(allow_null=True, help_text="For a child, its owner's last run")
    paths = typed(list[str], source="answer.paths")
    writer = serializers.CharField(source="answer.writer", allow_null=True)
    owner = typed(Owner | None, source="answer.owner")
    handlers = HandlerAnswerSerializer(
        many=True, help_text="Empty unless kopf runs the controller, and the object is its own"
    )
    live = serializers.BooleanField(help_text="False if it comes from history")


class ObservationSerializer(JudgementFields):
    """What an object of an observed kind reports about itself."""

    message = serializers.CharField()
    converged = serializers.BooleanField(
        allow_null=True, help_text="Null if the object's status does not say"
    )
    owner = typed(Identity | None)


@extend_schema_serializer(many=False)
class ExplanationListSerializer(TargetFields):
    health = typed(
        Health | None,
        source="judgement.health",
        help_text="The worst that any controller or observer gives it. Null if none does, or if "
        "the answer spans several clusters",
    )
    reasons = ReasonSerializer(source="judgement.reasons", many=True)
    results = ExplanationSerializer(many=True)
    next = serializers.URLField(allow_null=True, help_text="Always null")
    observation = ObservationSerializer(
        allow_null=True, help_text="Null unless its kind is observed"
    )


class Explain(Route[Reconcile]):
    """An object's health, and its state in each controller that reconciles or watches its kind."""

    pagination_class = None
    filters = (
        fields.parameter("kind", "Required. As kubectl takes it: a kind, plural or short name"),
        fields.parameter("name", "Required. The object's name"),
        fields.parameter("namespace", "Needed only if the name is in several"),
        fields.parameter("api_version", "Needed only if the kind is in several groups"),
        fields.parameter("operator", "Only this operator's controllers"),
        fields.parameter("cluster", "Only this cluster. The default is every cluster"),
    )

    @extend_schema(responses=ExplanationListSerializer)
    def list(self, request: Request) -> Response:
        kind, name, namespace, api_version, operator, cluster = map(self.value_of, self.filters)
        client = ManagerClient(Fleet(cluster=owners.check_cluster(cluster)))
        if not kind:
            raise ActionError("kind", "A kind is required.")
        names = Operator.objects.values_list("name", flat=True)
        if operator and operator not in names:
            raise ActionError(
                "operator", f"No operator is named {operator!r}. {fields.hint(operator, names)}"
            )
        target = resolve_target(find_kind(kind, api_version), namespace, name, client)
        explainer = Explainer(target, client, operator)
        observation = explainer.observation()
        found = {
            "target": target,
            "judgement": explainer.judgement(),
            "results": explainer.explanations(),
            "next": None,
            "observation": observation
            and {**observation, "judgement": explainer.observed_judgement()},
        }
        return Response(ExplanationListSerializer(found).data)
