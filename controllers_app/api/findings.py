"""The `findings/` route."""

import re
from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils.http import urlencode
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from controllers_app import acknowledging
from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.finding_codes import CODES
from controllers_app.models import Finding
from controllers_app.models.findings import about_objects, acknowledged_now
from controllers_app.search import owners
from controllers_app.search.reconciles import runs_query
from core_app.api.fields import ClusterField, typed
from core_app.api.listing import ListAndDetail
from core_app.api.protocol import StrictSerializer
from core_app.permissions import ACKNOWLEDGE, READ_LOGS
from core_app.search import fields
from pilothouse.reports.records import Identity
from pilothouse.reports.snapshot import ObjectKey


class AcknowledgementSerializer(serializers.Serializer[Finding]):
    by = serializers.CharField(source="acknowledged_by")
    at = serializers.DateTimeField(source="acknowledged_at")
    reason = serializers.CharField(source="acknowledged_reason")
    expires_at = serializers.DateTimeField(source="acknowledged_until", allow_null=True)


class NewAcknowledgementSerializer(StrictSerializer):
    reason = serializers.CharField(max_length=MAX_REASON_CHARS)
    expires_at = serializers.DateTimeField(default=None, allow_null=True)


class FindingSerializer(serializers.ModelSerializer[Finding]):
    operator = serializers.CharField(
        source="operator_name", help_text="Empty if it is about a cluster or the installation"
    )
    cluster = ClusterField(source="cluster_name")
    code = serializers.ChoiceField(list(CODES), read_only=True)
    title = serializers.CharField()
    controller = serializers.CharField(
        source="controller.name", allow_null=True, help_text="The first of `controllers`"
    )
    controller_id = serializers.IntegerField(source="controller.pk", allow_null=True)
    controllers: Any = serializers.SlugRelatedField("name", many=True, read_only=True)
    webhook = serializers.CharField(help_text="The webhook path that it is about, if any")
    namespace = serializers.SerializerMethodField(help_text="From the first item of `objects`")
    name = serializers.SerializerMethodField(help_text="From the first item of `objects`")
    objects = typed(
        list[ObjectKey], source="object_keys", help_text="Those of `all_objects` that are of `kind`"
    )
    all_objects = typed(
        list[Identity],
        source="identities",
        help_text="Up to 1,000 of the `count` objects, of all kinds",
    )
    paths = typed(list[str])
    writers = typed(list[str], help_text="Field managers")
    pauses = typed(list[int], help_text="The ids of the pauses that hold it")
    snippet = serializers.SerializerMethodField(
        help_text="An RBAC rule to add, or a stack trace. A stack trace is null without view_logs"
    )
    resolved = serializers.BooleanField()
    mended = serializers.BooleanField(
        allow_null=True, help_text="Whether its cause has gone. Null if that is unknown"
    )
    stale = serializers.BooleanField(
        source="is_stale", help_text="True if it is open but nothing has recently confirmed it"
    )
    runs = serializers.SerializerMethodField(
        help_text="The URL of the reconciles that show it, or null"
    )
    related = typed(
        list[Identity], help_text="Up to 20 other objects that it names, such as children"
    )
    acknowledged = serializers.BooleanField()
    acknowledgement = serializers.SerializerMethodField(help_text="Null unless it is acknowledged")

    class Meta:
        model = Finding
        fields = [
            *("id", "operator", "cluster", "code", "severity", "title"),
            *("controller", "controller_id", "controllers", "webhook"),
            *("api_version", "kind", "namespace", "name", "count", "objects", "all_objects"),
            *("paths", "writers", "pauses", "message", "fix", "snippet", "runs"),
            *("first_seen", "last_seen", "resolved", "resolved_at", "stale", "mended"),
            *("reopened", "reopened_at", "related", "acknowledged", "acknowledgement"),
        ]
        read_only_fields = [
            "api_version",
            "kind",
            "count",
            "resolved_at",
            "reopened",
            "reopened_at",
        ]

    def get_namespace(self, finding: Finding) -> str:
        return finding.object_keys[0]["namespace"] if finding.keys else ""

    def get_name(self, finding: Finding) -> str:
        return finding.object_keys[0]["name"] if finding.keys else ""

    @extend_schema_field(AcknowledgementSerializer(allow_null=True))
    def get_acknowledgement(self, finding: Finding) -> Any:
        return AcknowledgementSerializer(finding).data if finding.acknowledged else None

    def get_snippet(self, finding: Finding) -> str | None:
        user = self.context["request"].user
        hidden = finding.snippet_is_stack and not user.has_perm(READ_LOGS, finding)
        return None if hidden else finding.snippet

    @extend_schema_field(serializers.URLField(allow_null=True))
    def get_runs(self, finding: Finding) -> str | None:
        if (query := runs_query(finding)) is None:
            return None
        path = f"{reverse('api:reconcile-list')}?{urlencode({'q': str(query)})}"
        return str(self.context["request"].build_absolute_uri(path))


def _match_controller(values: Sequence[str]) -> Q:
    links = Finding.controllers.through.objects.filter(owners.CONTROLLER.match(values))
    return Q(pk__in=links.values("finding"))


def _match_cluster(values: Sequence[str]) -> Q:
    everywhere = Q(operator=None, cluster=None)
    return owners.OWN_CLUSTER.match(values) | owners.CLUSTER.match(values) | everywhere


def _match_kind(values: Sequence[str]) -> Q:
    kinds = "|".join(map(re.escape, values))
    return fields.any_case("kind", values) | Q(groups__iregex=f'"kind": "(?:{kinds})"')


_NAMESPACE = fields.Field(
    "namespace",
    "The namespace of any of its objects",
    lambda values: about_objects(fields.spellings(values)),
)
_NAME = fields.Field(
    "name",
    "The name of any of its objects",
    lambda values: about_objects(names=fields.spellings(values)),
)


class Findings(ListAndDetail[Finding]):
    """What is wrong and why, newest first. For what is wrong now, add `?resolved=false`."""

    queryset = Finding.objects.with_owners().defer("former_keys")
    serializer_class = FindingSerializer
    filters = (
        owners.OWN_OPERATOR,
        fields.Field("cluster", owners.OWN_CLUSTER.help, _match_cluster),
        fields.choice("code", "The kind of finding", list(CODES)),
        fields.choice("severity", "The severity", Finding.Severity.values),
        fields.Field("controller", owners.CONTROLLER.help, _match_controller),
        fields.any_case_of("webhook", "The webhook's path"),
        fields.Field("kind", "The kind of any of its objects", _match_kind),
        _NAMESPACE,
        _NAME,
        fields.flag("resolved", "Whether it is resolved", lambda: Q(resolved_at__isnull=False)),
        fields.flag("acknowledged", "Whether an acknowledgement is in force", acknowledged_now),
        *fields.time_range("first_seen", owners.deploys(lambda pk: Q(operator=pk))),
    )
    needs = {"acknowledge": ACKNOWLEDGE, "withdraw": ACKNOWLEDGE}

    @extend_schema(
        request=NewAcknowledgementSerializer,
        examples=[
            OpenApiExample("With no expiry", {"reason": "A fix is on its way"}, request_only=True)
        ],
    )
    @action(detail=True, methods=["post"])
    def acknowledge(self, request: Request, pk: str) -> Response:
        """Leave the finding out of the verdict and the alert gauge, until it gets worse.

        With `expires_at`, the acknowledgement also ends at that time.
        """
        finding, body = self.get_object(), NewAcknowledgementSerializer(data=request.data)
        body.is_valid(raise_exception=True)
        acknowledging.acknowledge(finding, by=request.user.get_username(), **body.validated_data)
        return Response(self.get_serializer(finding).data)

    @extend_schema(responses={204: None})
    @acknowledge.mapping.delete
    def withdraw(self, request: Request, pk: str) -> Response:
        """Remove the finding's acknowledgement, if it has one."""
        acknowledging.withdraw(self.get_object(), by=request.user.get_username())
        return Response(status=204)

    def filter_queryset(self, queryset: QuerySet[Finding, Any]) -> QuerySet[Finding, Any]:
        """When both a namespace and a name are given, require them to match the same object."""
        rows = super().filter_queryset(queryset)
        namespaces, names = (fields.spellings(self.values_of(f)) for f in (_NAMESPACE, _NAME))
        return rows.filter(about_objects(namespaces, names)) if namespaces and names else rows
