"""Replaces a finding's suggested fix for operators that do not use Pilothouse's client."""

from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.reports.findings import Finding

# These fixes suit any operator. They are also used for one that is only observed.
GENERAL_FIXES = {
    "field-fight": "Let one of them own the field, and have the other leave it out of what it "
    "writes.",
    "finalizer": "Check that whoever added the finalizer is running, and that its clean-up and "
    "daemons come to an end. Removing it by hand skips that clean-up.",
}


def replace_fix(finding: Finding, context: DiagnosisContext) -> None:
    """Use the fix that the finding's controllers bring, if they all bring their own."""
    # `--observe` subscribes to watches as a controller does, but it is not one.
    finding["controllers"] = names = [n for n in finding["controllers"] if n in context.controllers]
    activities = [context.controllers[name] for name in names]
    if not all(each.fixes for each in activities):
        return
    topic: str = finding["code"]
    if topic == "failing" and activities[0].streaks[finding["objects"][0]].outcome == "terminal":
        topic = "given-up"
    elif topic == "stuck-deletion" and "remove_finalizer" in finding["fix"]:
        topic = "finalizer"
    finding["fix"] = (activities[0].fixes if activities else GENERAL_FIXES).get(
        topic, finding["fix"]
    )
