"""The metrics that a manager and the dashboard both serve, under controller-runtime's names."""

from pilothouse.reports.records import Outcome

RESULTS: dict[Outcome, str] = {
    "success": "success",
    "gone": "success",
    "requeue": "requeue_after",
    "stale": "requeue",
    "terminal": "error",
    "error": "error",
    "timeout": "error",
}
