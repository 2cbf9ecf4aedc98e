"""The `status/` route, which returns the overview's verdict."""

from typing import Any, Literal

from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controllers_app.fleet.status import Fleet
from controllers_app.models import Finding, Operator
from controllers_app.search.owners import check_cluster
from core_app.api.fields import typed
from core_app.api.listing import Route
from core_app.search import fields
from dashboard.checks.middleware import outage_of
from dashboard.verdict import assess
from pilothouse.reports.snapshot import Severity


class ProblemSerializer(serializers.Serializer[Finding]):
    finding = serializers.IntegerField(source="pk", help_text="Its id in `findings/`")
    code = serializers.CharField()
    severity = typed(Severity, source="current_severity", help_text="`info` if it is unconfirmed")
    title = serializers.CharField()
    detail = serializers.CharField(source="message")
    operator = serializers.CharField(
        source="operator_name", help_text="Empty unless the problem is about one operator"
    )
    cluster = serializers.CharField(
        source="cluster_label", help_text="Empty unless there are several clusters"
    )
    since = serializers.DateTimeField(source="open_since")
    url = serializers.SerializerMethodField(help_text="Its page in the dashboard")

    def get_url(self, finding: Finding) -> str:
        return str(self.context["request"].build_absolute_uri(finding.get_absolute_url()))


@extend_schema_serializer(many=False)
class StatusSerializer(serializers.Serializer[Any]):
    state = typed(Literal["ok", "info", "warning", "error", "waiting", "unknown"])
    sentence = serializers.CharField()
    problems = ProblemSerializer(many=True)
    user = serializers.CharField(help_text="The name of the user who made the request")


class Status(Route[Operator]):
    """The overview's verdict, and the open findings behind it, the worst first."""

    pagination_class = None
    filters = (fields.parameter("cluster", "Only this cluster"),)

    @extend_schema(responses=StatusSerializer)
    def list(self, request: Request) -> Response:
        fleet = Fleet(cluster=check_cluster(self.value_of(self.filters[0])))
        assessment = assess(fleet, outage_of(request))
        status = {
            "state": assessment.verdict.state,
            "sentence": assessment.verdict.sentence,
            "problems": assessment.problems,
            "user": request.user.get_username(),
        }
        return Response(StatusSerializer(status, context={"request": request}).data)
