"""The Django admin for this app. It is read-only, except for pausing and resuming in bulk."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html

from controllers_app import actions
from controllers_app.fleet import effects
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import Fleet, request_fleet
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
from controllers_app.pages.live_admin import LiveAdmin, state_badge
from controllers_app.pages.pausing import BulkPauseForm
from core_app import guard, permissions
from core_app.pages.read_only import ReadOnlyAdmin, RecordAdmin
from core_app.validation import ActionError
from pilothouse.reports.text import counted

Row = TypeVar("Row", Controller, Pause)


def _permitted(request: HttpRequest, permission: str, rows: Iterable[Row]) -> list[Row]:
    """Return the rows that the user has the permission for. Show an error for the others."""
    held = guard.permitted_operators(request.user, permission)
    if refused := sorted({row.operator_name for row in rows if row.operator_name not in held}):
        codename = permission.partition(".")[2]
        messages.error(request, f"You lack {codename} on {', '.join(refused)}.")
    return [row for row in rows if row.operator_name in held]


def _resume(
    request: HttpRequest, pauses: Collection[Pause], controllers: Iterable[Controller]
) -> None:
    permitted = _permitted(request, permissions.RESUME, pauses)
    if ended := sum(actions.resume(pause, by=request.user.get_username()) for pause in permitted):
        messages.success(request, f"Ended {counted(ended, 'pause')}.")
    elif permitted or not pauses:
        messages.warning(request, "No pause was ended, because none that you selected is in force.")
    fleet = Fleet()
    for controller in controllers:
        holding = Pause.objects.holding(controller.operator, controller.key)
        if rest := effects.list_pauses(f"{controller} is still paused", holding):
            messages.warning(request, rest)
        elif ended and (why := effects.why_not_running(fleet, controller)):
            messages.warning(request, f"{_full_name(controller)} may not be running. {why}")


def _full_name(controller: Controller) -> str:
    return f"{controller.operator}/{controller.key}"


def _pausable(request: HttpRequest, controllers: Iterable[Controller]) -> list[Controller]:
    """Return the controllers that the user can pause, and say why the others are left out."""
    fleet, pausable = Fleet(), []
    for controller in _permitted(request, permissions.PAUSE, controllers):
        if why := effects.why_not_pausable(fleet.controller(controller)):
            messages.error(request, f"{_full_name(controller)} cannot be paused. {why}")
        else:
            pausable.append(controller)
    return pausable


def _pause(
    request: HttpRequest,
    controllers: Iterable[Controller],
    reason: str,
    expires_at: datetime | None,
    only_selected: bool = False,
) -> None:
    by, pauses = request.user.get_username(), []
    for controller in controllers:
        cluster = controller.cluster_label if only_selected else ""
        try:
            pause, _ = actions.pause(
                controller, by=by, reason=reason, expires_at=expires_at, cluster=cluster
            )
        except ActionError as error:
            messages.error(request, str(error))
        else:
            pauses.append(pause)
    for status in effects.await_confirmation(list(dict.fromkeys(pauses))):
        _report_pause(request, status)


def _report_pause(request: HttpRequest, status: PauseStatus) -> None:
    pause = status.pause
    what = f"The pause of {pause.operator_name}/{pause.controller}{pause.where}"
    if status.state == "paused":
        messages.success(request, f"{what} is confirmed: no run will start. {status.detail}")
    else:
        text = '{} is set, but not confirmed. {} <a href="{}">Watch its state</a>.'
        messages.warning(request, format_html(text, what, status.detail, reverse("admin:index")))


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
        return [(row.pk, _full_name(row)) for row in rows]


@admin.register(Controller)
class ControllerAdmin(LiveAdmin[Controller]):
    list_display = ["controller", "operator", "state", "kind"]
    list_filter = ["operator"]
    list_select_related = ["operator"]
    search_fields = ["name", "kind"]
    actions = ["pause", "resume"]

    @admin.display(ordering="key")
    def controller(self, controller: Controller) -> str:
        return controller.key

    def state(self, controller: Controller) -> str:
        status = request_fleet().controller(controller)
        return render_to_string("controllers_app/admin_state.html", {"status": status})

    def has_action_for(self, row: Controller) -> bool:
        status = request_fleet().controller(row)
        return bool(status.pauses) or not effects.why_not_pausable(status)

    def view_on_site(self, controller: Controller) -> str:
        return reverse("controller", args=[controller.pk])

    @admin.action(description="Pause selected controllers", permissions=["pause"])
    def pause(self, request: HttpRequest, queryset: QuerySet[Controller]) -> HttpResponse | None:
        """Ask for the reason first, on a page that posts the selection back."""
        if not (controllers := _pausable(request, queryset)):
            return None
        form_class = ClustersPauseForm if clusters().names else BulkPauseForm
        form = form_class(request.POST if "reason" in request.POST else None)
        if form.is_valid():
            _pause(request, controllers, **form.cleaned_data)
            return None
        title = f"Pause {counted(len(controllers), 'controller')}"
        context = {"title": title, "form": form, "controllers": controllers}
        return TemplateResponse(
            request,
            "controllers_app/admin_pause.html",
            self.admin_site.each_context(request) | context,
        )

    @admin.action(description="Resume selected controllers", permissions=["resume"])
    def resume(self, request: HttpRequest, queryset: QuerySet[Controller]) -> None:
        """End whole-controller pauses. Pauses of a namespace or an object are left alone."""
        selected = set(queryset.values_list("operator", "key"))
        whole = (each for each in Fleet().pauses if each.pause.is_every_object)
        ending = [each.pause for each in whole if _is_selected_wherever_it_holds(each, selected)]
        _resume(request, ending, queryset)

    def has_pause_permission(self, request: HttpRequest) -> bool:
        return bool(guard.permitted_operators(request.user, permissions.PAUSE))

    def has_resume_permission(self, request: HttpRequest) -> bool:
        return bool(guard.permitted_operators(request.user, permissions.RESUME))


@admin.register(Pause)
class PauseAdmin(LiveAdmin[Pause]):
    list_display = ["paused", "state", "held", "reason", "by", "created_at", "expires_at"]
    list_filter = [("ended_at", admin.EmptyFieldListFilter), ("controller", ControllerFilter)]
    list_select_related = ["controller__operator"]
    actions = ["resume"]

    @admin.display(description="Controller", ordering="controller__name")
    def paused(self, pause: Pause) -> str:
        return _full_name(pause.controller)

    def state(self, pause: Pause) -> str:
        status = request_fleet().pause(pause)
        return state_badge(status.state, status.detail)

    def has_action_for(self, row: Pause) -> bool:
        return request_fleet().pause(row).state not in ("resumed", "expired")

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
    list_display = ["started", "controller", "namespace", "name", "result", "took"]
    list_filter = ["outcome", ("controller", ControllerFilter)]

    @admin.display(description="Outcome")
    def result(self, run: Reconcile) -> str:
        return state_badge(run.result)

    def hidden_fields(self, request: HttpRequest, row: Reconcile | None = None) -> Sequence[str]:
        return () if request.user.has_perm(permissions.READ_LOGS, row) else ("logs", "traceback")


@admin.register(Manager)
class ManagerAdmin(LiveAdmin[Manager]):
    list_display = ["host", "operator", "state", "is_leading", "started_at", "last_seen"]
    list_filter = ["operator"]
    list_select_related = ["operator", "ingest_state"]

    def state(self, manager: Manager) -> str:
        status = request_fleet().manager(manager)
        return state_badge(status.state, status.detail)

    @admin.display(description="Leader")
    def is_leading(self, manager: Manager) -> str:
        return "Yes" if request_fleet().manager(manager).leader else "No"


@admin.register(Conflict)
class ConflictAdmin(ReadOnlyAdmin[Conflict]):
    list_display = ["subject", "code", "level", "operator"]
    list_filter = ["severity"]

    @admin.display(description="Severity", ordering="severity")
    def level(self, conflict: Conflict) -> str:
        return state_badge(conflict.severity)


@admin.register(Finding)
class FindingAdmin(LiveAdmin[Finding]):
    INTERNAL = ("key", "link", "former_keys", "groups", "fingerprints", "peak_message")

    list_display = ["first_seen", "code", "state", "operator", "count", "resolved_at"]
    list_select_related = ["operator"]
    list_filter = [("resolved_at", admin.EmptyFieldListFilter), "code", "severity"]
    search_fields = ["message"]

    def state(self, finding: Finding) -> str:
        return render_to_string("controllers_app/findings/state.html", {"finding": finding})

    def hidden_fields(self, request: HttpRequest, row: Finding | None = None) -> Sequence[str]:
        may_read_stack = request.user.has_perm(permissions.READ_LOGS, row)
        return self.INTERNAL if may_read_stack else (*self.INTERNAL, "snippet")


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin[AuditEntry]):
    list_display = ["at", "by", "action", "target", "reason", "detail", "expires_at"]
    list_filter = ["action"]
    search_fields = ["by", "target", "reason"]
