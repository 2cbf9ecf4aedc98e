"""Suggested fixes for kopf and observed operators, which do not use Pilothouse's client."""

from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.reports.findings import Finding, FindingCode

KOPF_RETRYING = (
    "The handler's last run has the traceback. kopf calls it again by itself. If no retry can "
    "help, raise kopf.PermanentError."
)
KOPF_GIVEN_UP = (
    "Fix the cause. Then edit the object: kopf calls the handlers that match that edit, which "
    "for a create handler means making the object again."
)
_ONE_OWNER = "Let one of them own the field, and have the other leave it out of what it writes."
_KOPF: dict[FindingCode, str] = {
    "field-fight": _ONE_OWNER,
    "hot-loop": "Write only what follows from the object's state: no current time or "
    "random value. For a heartbeat, use a timer that writes to the status.",
    "spinning": "Give the timer a longer `interval`, or TemporaryError a longer `delay`.",
    "slow-reconcile": "Give that call a timeout. To wait for something, raise "
    "`kopf.TemporaryError(delay=...)` and look again.",
    "shared-child": "Give each object a child of its own, named after it.",
}
_OBSERVED: dict[FindingCode, str] = {"field-fight": _ONE_OWNER}
_FINALIZER = (
    "Check that whoever added the finalizer is running, and that its clean-up and daemons come "
    "to an end. Removing it by hand skips that clean-up."
)


def replace_fix(finding: Finding, context: DiagnosisContext) -> None:
    """Replace the finding's fix, unless it concerns a native controller."""
    # `--observe` subscribes to watches as a controller does, but it is not one.
    finding["controllers"] = names = [n for n in finding["controllers"] if n in context.controllers]
    code = finding["code"]
    if not all(context.controllers[name].registration.runs_kopf for name in names):
        return
    if code == "failing":
        streak = context.controllers[names[0]].streaks[finding["objects"][0]]
        finding["fix"] = KOPF_GIVEN_UP if streak.outcome == "terminal" else KOPF_RETRYING
    elif code == "stuck-deletion" and "remove_finalizer" in finding["fix"]:
        finding["fix"] = _FINALIZER
    else:
        finding["fix"] = (_KOPF if names else _OBSERVED).get(code, finding["fix"])
