"""The `status/` route, which returns the overview's verdict."""

from typing import Any, Literal

from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controllers_app.fleet.status import Fleet
from controllers_app.models import Operator
from controllers_app.search.owners import check_cluster
from core_app.api.fields import typed
from core_app.api.listing import Route
from core_app.pages.states import Problem
from core_app.search import fields
from dashboard.verdict import assess
from pilothouse.reports.snapshot import Severity


class ProblemSerializer(serializers.Serializer[Any]):
    severity = typed(Severity)
    title = serializers.CharField()
    detail = serializers.CharField()
    operator = serializers.SerializerMethodField(
        help_text="Empty unless the problem is about one operator"
    )
    cluster = serializers.SerializerMethodField(help_text="Empty unless there are several clusters")
    since = serializers.DateTimeField(allow_null=True)

    def get_operator(self, problem: Problem) -> str:
        return problem.operator.partition("@")[0]

    def get_cluster(self, problem: Problem) -> str:
        return problem.operator.partition("@")[2]


@extend_schema_serializer(many=False)
class StatusSerializer(serializers.Serializer[Any]):
    state = typed(Literal["ok", "info", "warning", "error", "waiting", "unknown"])
    sentence = serializers.CharField()
    problems = ProblemSerializer(many=True)
    user = serializers.CharField(help_text="The name of the user who made the request")


class Status(Route[Operator]):
    """The overview's verdict, and the problems behind it, the worst first."""

    pagination_class = None
    filters = (fields.parameter("cluster", "Only this cluster"),)

    @extend_schema(responses=StatusSerializer)
    def list(self, request: Request) -> Response:
        assessment = assess(Fleet(cluster=check_cluster(self.value_of(self.filters[0]))))
        more = {"problems": assessment.problems, "user": request.user.get_username()}
        return Response(StatusSerializer(assessment.verdict._asdict() | more).data)
