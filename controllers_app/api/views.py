"""The routes for operators, managers, controllers, pauses, conflicts, history and audit."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from controllers_app import actions
from controllers_app.api import live_serializers as live
from controllers_app.api import serializers
from controllers_app.fleet import effects, forgetting
from controllers_app.fleet.status import Fleet
from controllers_app.models import (
    AuditEntry,
    Change,
    Conflict,
    Controller,
    Manager,
    Operator,
    Pause,
    Reconcile,
)
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.search import actions as actions_search
from controllers_app.search import owners
from controllers_app.search.changes import CHANGE_SEARCH
from controllers_app.search.reconciles import RECONCILE_SEARCH
from core_app import permissions
from core_app.api.history import History
from core_app.api.listing import ListAndDetail
from core_app.history.rollups import Stats
from core_app.paging import Row
from core_app.search import fields
from core_app.validation import ActionError

_EXAMPLE_PAUSE = {"controller": 1, "reason": "Database migration"}
_REASON = fields.parameter("reason", "The reason, for the audit log")


class LiveListAndDetail(ListAndDetail[Row]):
    # The base of routes whose serializers show what the managers report now. It has no docstring,
    # because the schema would publish one.

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet()


class Operators(ListAndDetail[Operator]):
    """Every operator that has run, once for each cluster, including retired ones."""

    queryset = Operator.objects.select_related("cluster", "scrape_target__scraper")
    serializer_class = live.OperatorSerializer
    lookup_field, lookup_value_regex = "name", "[-a-z0-9]+"
    needs = {"destroy": permissions.FORGET}

    def accepted_filters(self) -> Sequence[fields.Field]:
        return [owners.CLUSTER]

    def filter_queryset(self, queryset: QuerySet[Operator, Any]) -> QuerySet[Operator, Any]:
        """Narrow a request for one operator to a single row, as a name may be on several clusters.

        The oldest row that is not retired is chosen, or else the oldest retired row.
        """
        rows = super().filter_queryset(queryset)
        if self.action == "list":
            return rows
        named = sorted(
            rows.filter(name=self.kwargs["name"]), key=lambda row: (bool(row.retired_at), row.pk)
        )
        if self.action == "destroy" and len(in_use := [r for r in named if not r.retired_at]) > 1:
            names = ", ".join(row.cluster_name or "an unknown cluster" for row in in_use)
            raise ActionError("cluster", f"{named[0].name} is on {names}. Say which.")
        return rows.filter(pk__in=[row.pk for row in named[:1]])

    def destroy(self, request: Request, name: str) -> Response:
        """Forget an operator that is not running, and its silent managers. Its history remains."""
        forgetting.forget_operator(self.get_object(), by=request.user.get_username())
        return Response(status=204)


class Managers(LiveListAndDetail[Manager]):
    """Each manager process, newest first. A manager that has ended stays listed for a while."""

    queryset = Manager.objects.select_related("operator", "ingest_state")
    serializer_class = live.ManagerSerializer
    filters = (
        owners.OWN_OPERATOR,
        owners.OWN_CLUSTER,
        fields.exact("identity", "The manager's identity"),
    )
    needs = {"destroy": permissions.FORGET}

    def destroy(self, request: Request, pk: str) -> Response:
        """Declare that a silent manager is gone, so that no pause waits for it."""
        forgetting.forget_manager(self.get_object(), by=request.user.get_username())
        return Response(status=204)


class Controllers(LiveListAndDetail[Controller]):
    """Registered controllers, with what their manager last reported."""

    queryset = Controller.objects.select_related("operator")
    serializer_class = live.ControllerSerializer
    filters = (
        owners.OWN_OPERATOR,
        owners.OWN_CLUSTER,
        fields.any_case_of("name", "The controller's name"),
        fields.any_case_of("kind", "The kind that it reconciles"),
    )
    needs = {"reconcile": permissions.RECONCILE, "destroy": permissions.FORGET}

    @cached_property
    def totals(self) -> Mapping[int, Stats]:
        return RECONCILE_ROLLUPS.totals()

    def get_queryset(self) -> QuerySet[Controller]:
        return Controller.objects.listed() if self.action == "list" else super().get_queryset()

    def destroy(self, request: Request, pk: str) -> Response:
        """Forget a controller that was removed, or whose operator has stopped. History remains."""
        forgetting.forget_controller(self.get_object(), by=request.user.get_username())
        return Response(status=204)

    @extend_schema(
        request=live.NewReconcileSerializer,
        responses={202: live.RequestedSerializer},
        examples=[OpenApiExample("Every object", {"reason": "A check"}, request_only=True)],
    )
    @action(detail=True, methods=["post"])
    def reconcile(self, request: Request, pk: str) -> Response:
        """Queue one object, a namespace, or with an empty body every object. Pauses still apply."""
        controller = self.get_object()
        body = live.NewReconcileSerializer(data=request.data)
        body.is_valid(raise_exception=True)
        entry, created = actions.reconcile_now(
            controller, by=request.user.get_username(), **body.validated_data
        )
        detail = effects.after_reconcile(controller, entry)
        return Response({"created": created, "queued": entry.queued, "detail": detail}, status=202)


class Pauses(LiveListAndDetail[Pause]):
    """The pauses in force, newest first. A pause that has ended can still be read by its id."""

    serializer_class = live.PauseSerializer
    filters = actions_search.PAUSE_FIELDS
    needs = {"create": permissions.PAUSE, "destroy": permissions.RESUME}

    def get_queryset(self) -> QuerySet[Pause]:
        rows = Pause.objects.active() if self.action == "list" else Pause.objects.all()
        return rows.select_related("controller__operator")

    @extend_schema(
        request=live.NewPauseSerializer,
        responses={201: live.PauseSerializer, 200: live.PauseSerializer},
        examples=[OpenApiExample("A whole controller", _EXAMPLE_PAUSE, request_only=True)],
    )
    def create(self, request: Request) -> Response:
        """Pause a controller, a namespace or an object. Repeating your own pause returns 200."""
        body = live.NewPauseSerializer(data=request.data)
        body.is_valid(raise_exception=True)
        pause, created = actions.pause(by=request.user.get_username(), **body.validated_data)
        return Response(self._with_notice(pause), status=201 if created else 200)

    def retrieve(self, request: Request, *args: object, **kwargs: object) -> Response:
        return Response(self._with_notice(self.get_object()))

    def _with_notice(self, pause: Pause) -> Mapping[str, object]:
        data, status = self.get_serializer(pause).data, self.fleet.pause(pause)
        has_ended = status.state in ("resumed", "expired")
        notice = "" if has_ended else effects.unused_scope_warning(status)
        return {**data, "detail": f"{status.detail} {notice}".strip()}

    def accepted_filters(self) -> Sequence[fields.Field]:
        return [_REASON] if self.action == "destroy" else super().accepted_filters()

    def destroy(self, request: Request, pk: str) -> Response:
        """End a pause. The work that has queued up runs now, unless another pause holds it."""
        by, reason = request.user.get_username(), self.value_of(_REASON)
        actions.resume(self.get_object(), by=by, reason=reason)
        return Response(status=204)


class Conflicts(ListAndDetail[Conflict]):
    """Registrations that conflict, which of them is served, and how to fix the conflict."""

    queryset = Conflict.objects.select_related("operator")
    serializer_class = serializers.ConflictSerializer
    filters = (
        owners.OWN_OPERATOR,
        owners.OWN_CLUSTER,
        fields.exact("code", "The kind of conflict"),
        fields.choice("severity", "The severity", Conflict.Severity.values),
    )


class Reconciles(History[Reconcile]):
    """One record per reconcile, newest first: why it ran, what it wrote, and how it ended."""

    search = RECONCILE_SEARCH
    serializer_class = serializers.ReconcileSerializer


class Changes(History[Change]):
    """One record for each change to an object of an observed kind, newest first."""

    search = CHANGE_SEARCH
    example = "kind:Deployment type:updated spec.replicas"
    serializer_class = serializers.ChangeSerializer


class Audit(ListAndDetail[AuditEntry]):
    """Who did what, why and when, newest first."""

    queryset = AuditEntry.objects.select_related("controller__operator", "pause")
    serializer_class = serializers.AuditEntrySerializer
    filters = actions_search.AUDIT_FIELDS
