"""Decides what /healthz and /readyz check."""

from pilothouse.controller.protocol import ControllerContext
from pilothouse.runtime.probes import Checks, ProbeCheck
from pilothouse.runtime.services import Services
from pilothouse.runtime.state import ManagerState


def liveness_checks(services: Services, context: ControllerContext) -> Checks:
    own = _operators_checks(services, liveness=True)
    return [("ping", lambda: True), *context.liveness_checks.items(), *own]


def readiness_checks(services: Services, context: ControllerContext, state: ManagerState) -> Checks:
    """Return the checks of /readyz.

    The caches are not checked, because one missing CRD would then take the webhooks out of service.
    """

    def controllers_have_started() -> bool:
        return all(check() for check in context.startup_checks)

    def needs_traffic_to_start() -> bool:
        has_started = state.prepared.is_set() and controllers_have_started()
        return services.conversion_wait.needs_traffic and not has_started

    def waivable(check: ProbeCheck) -> ProbeCheck:
        return lambda: needs_traffic_to_start() or check()

    checks: list[tuple[str, ProbeCheck]] = [
        ("webhooks", lambda: services.serves_webhooks and controllers_have_started())
    ]
    if services.lifespans.statuses:
        checks.append(("lifespans", services.lifespans.entered.is_set))
    checks += _operators_checks(services, liveness=False)
    return [
        *((name, waivable(check)) for name, check in checks),
        ("shutdown", lambda: not state.stopping.is_set()),
    ]


def _operators_checks(services: Services, *, liveness: bool) -> Checks:
    chosen = (each for each in services.checks if each.status["liveness"] is liveness)
    return [(each.status["name"], each.passes) for each in chosen]
