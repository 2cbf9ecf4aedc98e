"""The Django admin for this app. It is read-only, except for pausing and resuming in bulk."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from controllers_app import actions
from controllers_app.fleet import effects
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import Fleet
from controllers_app.models import (
    AuditEntry,
    Conflict,
    Controller,
    Finding,
    Manager,
    Pause,
    Reconcile,
)
from controllers_app.models.managers import clusters
from controllers_app.pages.pausing import BulkPauseForm
from core_app import guard, permissions
from core_app.pages.read_only import ReadOnlyAdmin, RecordAdmin
from core_app.validation import ActionError
from pilothouse.reports.text import counted

Row = TypeVar("Row", Controller, Pause)


def _permitted(request: HttpRequest, permission: str, rows: Iterable[Row]) -> list[Row]:
    """Return the rows on whose operator the user has the permission, and report the others."""
    held = guard.permitted_operators(request.user, permission)
    if refused := sorted({row.operator_name for row in rows if row.operator_name not in held}):
        codename = permission.partition(".")[2]
        messages.error(request, f"You lack {codename} on {', '.join(refused)}.")
    return [row for row in rows if row.operator_name in held]


def _resume(
    request: HttpRequest, pauses: Iterable[Pause], controllers: Iterable[Controller]
) -> None:
    pauses = _permitted(request, permissions.RESUME, pauses)
    ended = sum(actions.resume(pause, by=request.user.get_username()) for pause in pauses)
    messages.success(request, f"Ended {counted(ended, 'pause')}.")
    for controller in controllers:
        holding = Pause.objects.holding(controller.operator, controller.key)
        if rest := effects.describe(f"{controller} is still paused", holding):
            messages.warning(request, rest)


def _pause(
    request: HttpRequest,
    controllers: Iterable[Controller],
    reason: str,
    expires_at: datetime | None,
    only_selected: bool = False,
) -> None:
    by, made = request.user.get_username(), 0
    for controller in _permitted(request, permissions.PAUSE, controllers):
        try:
            cluster = controller.cluster_label if only_selected else ""
            made += actions.pause(
                controller, by=by, reason=reason, expires_at=expires_at, cluster=cluster
            )[1]
        except ActionError as error:
            messages.error(request, str(error))
    messages.success(request, f"Asked to pause {counted(made, 'controller')}.")


def _is_selected_wherever_it_holds(status: PauseStatus, selected: set[tuple[int, str]]) -> bool:
    """Return whether the pause's controller is selected on every cluster that the pause is for."""
    pause = status.pause
    if not pause.all_clusters:
        return (pause.controller.operator_id, pause.controller.key) in selected
    operators = [each for each in status.operators if not each.retired_at] or status.operators
    held = Controller.objects.filter(operator__in=operators, key=pause.controller.key)
    wanted = set(held.values_list("operator", "key"))
    return bool(wanted) and wanted <= selected


class ClustersPauseForm(BulkPauseForm):
    only_selected = forms.BooleanField(
        required=False,
        initial=True,
        label="Only on the selected clusters",
        help_text="Otherwise on every cluster, now and later.",
    )


class ControllerFilter(admin.RelatedFieldListFilter):
    """Shows each controller with its operator, since two operators may use the same name."""

    def field_choices(self, *args: Any, **options: Any) -> list[Any]:
        rows = Controller.objects.select_related("operator").order_by("operator__name", "key")
        return [(row.pk, f"{row.operator}/{row.key}") for row in rows]


@admin.register(Controller)
class ControllerAdmin(ReadOnlyAdmin[Controller]):
    list_display = ["key", "operator", "kind", "api_version", "pauses_in_force", "source"]
    list_filter = ["operator"]
    search_fields = ["name", "kind"]
    actions = ["pause", "resume"]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        """Attach to each row its pauses, including those set from another cluster, in one read."""
        changelist, fleet = super().get_changelist_instance(request), Fleet()
        for row in changelist.result_list:
            row.held_by = [status.pause for status in fleet.pauses_of(row)]
        return changelist

    @admin.display(description="Paused for")
    def pauses_in_force(self, controller: Controller) -> str:
        pauses: list[Pause] = getattr(controller, "held_by", [])
        return ", ".join(pause.scope + pause.where for pause in pauses)

    @admin.action(description="Pause selected controllers", permissions=["pause"])
    def pause(self, request: HttpRequest, queryset: QuerySet[Controller]) -> HttpResponse | None:
        """Ask for the reason first, on a page that posts the selection back."""
        form_class = ClustersPauseForm if clusters().names else BulkPauseForm
        form = form_class(request.POST if "reason" in request.POST else None)
        if form.is_valid():
            _pause(request, queryset, **form.cleaned_data)
            return None
        context = {"title": "Pause controllers", "form": form, "controllers": queryset}
        return TemplateResponse(
            request,
            "controllers_app/admin_pause.html",
            self.admin_site.each_context(request) | context,
        )

    @admin.action(description="Resume selected controllers", permissions=["resume"])
    def resume(self, request: HttpRequest, queryset: QuerySet[Controller]) -> None:
        """End whole-controller pauses. Pauses of a namespace or an object are left alone."""
        selected = set(queryset.values_list("operator", "key"))
        whole = (each for each in Fleet().pauses if not (each.pause.namespace or each.pause.name))
        ending = [each.pause for each in whole if _is_selected_wherever_it_holds(each, selected)]
        _resume(request, ending, queryset)

    def has_pause_permission(self, request: HttpRequest) -> bool:
        return bool(guard.permitted_operators(request.user, permissions.PAUSE))

    def has_resume_permission(self, request: HttpRequest) -> bool:
        return bool(guard.permitted_operators(request.user, permissions.RESUME))


@admin.register(Pause)
class PauseAdmin(ReadOnlyAdmin[Pause]):
    list_display = ["controller", "held", "reason", "by", "created_at", "expires_at", "ended_at"]
    list_filter = [("ended_at", admin.EmptyFieldListFilter), ("controller", ControllerFilter)]
    list_select_related = ["controller__operator"]
    actions = ["resume"]

    @admin.display(description="Scope")
    def held(self, pause: Pause) -> str:
        return pause.scope + pause.where

    @admin.action(description="End selected pauses", permissions=["resume"])
    def resume(self, request: HttpRequest, queryset: QuerySet[Pause]) -> None:
        _resume(request, queryset, {pause.controller for pause in queryset})

    def has_resume_permission(self, request: HttpRequest) -> bool:
        return bool(guard.permitted_operators(request.user, permissions.RESUME))


@admin.register(Reconcile)
class ReconcileAdmin(RecordAdmin[Reconcile]):
    list_display = ["started", "controller", "namespace", "name", "outcome", "took"]
    list_filter = ["outcome", ("controller", ControllerFilter)]

    def hidden_fields(self, request: HttpRequest, row: Reconcile | None = None) -> Sequence[str]:
        return () if request.user.has_perm(permissions.READ_LOGS, row) else ("logs", "traceback")


@admin.register(Manager)
class ManagerAdmin(ReadOnlyAdmin[Manager]):
    list_display = ["identity", "operator", "leader", "started_at", "last_seen", "exit"]
    list_filter = ["operator"]


@admin.register(Conflict)
class ConflictAdmin(ReadOnlyAdmin[Conflict]):
    list_display = ["subject", "code", "severity", "operator"]
    list_filter = ["severity"]


@admin.register(Finding)
class FindingAdmin(ReadOnlyAdmin[Finding]):
    list_display = ["first_seen", "code", "severity", "operator", "count", "resolved_at"]
    list_filter = [("resolved_at", admin.EmptyFieldListFilter), "code", "severity"]
    search_fields = ["message"]

    def hidden_fields(self, request: HttpRequest, row: Finding | None = None) -> Sequence[str]:
        return () if request.user.has_perm(permissions.READ_LOGS, row) else ("snippet",)


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin[AuditEntry]):
    list_display = ["at", "by", "action", "target", "reason", "detail", "expires_at"]
    list_filter = ["action"]
    search_fields = ["by", "target", "reason"]
