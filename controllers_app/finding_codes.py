"""What the dashboard knows about each code of finding: its wording, and how it is treated."""

from typing import NamedTuple


class Code(NamedTuple):
    label: str
    meaning: str


CODES = {
    "hot-loop": Code("Hot loop", "A controller's own writes keep triggering it."),
    "field-fight": Code("Field fight", "Two writers keep undoing each other's value."),
    "shared-child": Code("Shared child", "Two objects' runs keep rewriting one child."),
    "recreate-loop": Code("Recreate loop", "One name is created and deleted again and again."),
    "lost-write": Code("Lost write", "Run after run sends a field that is not stored."),
    "spinning": Code("Spinning", "Every run asks for the next at once."),
    "saturated-queue": Code("Saturated queue", "The workers never catch up, so changes wait."),
    "failing": Code("Failing reconciles", "An object keeps failing, or has been given up on."),
    "stuck-deletion": Code("Stuck deletion", "An object has been terminating for too long."),
    "orphaned-finalizer": Code("Orphaned finalizer", "No controller will run for the deletion."),
    "not-converging": Code(
        "Not converging", "An observed object stays behind or unready, with no progress."
    ),
    "degraded": Code("Degraded objects", "Something has failed, or has made no progress."),
    "growing-children": Code("Growing children", "Each scheduled run adds one more child."),
    "slow-reconcile": Code("Slow reconcile", "A run takes too long, or blocks the event loop."),
    "watch-failing": Code("Failing watch", "A CRD, a permission or the connection is missing."),
    "webhook-drift": Code("Webhook drift", "What the cluster calls is not what is served."),
    "conversion-failing": Code("Failing conversion", "A kind cannot be served in some version."),
    "crd-drift": Code("CRD drift", "The cluster's CRD is not the one that the code needs."),
    "history-gap": Code("History gap", "Records were dropped, lost, or could not be stored."),
    "mapper-failing": Code("Failing mapper, filter or index", "It raises, so runs may be lost."),
    "detector-failing": Code("Failing detector", "One of Pilothouse's own checks has crashed."),
}

_LOOPS = ("hot-loop", "lost-write", "recreate-loop", "shared-child", "spinning")
_OF_RUNS = ("failing", "slow-reconcile")

# Two findings with one of these codes are the same problem if they share an object, even if the
# error, line or field differs.
ABOUT_OBJECTS = (
    *_LOOPS,
    *_OF_RUNS,
    "stuck-deletion",
    "orphaned-finalizer",
    "not-converging",
    "degraded",
    "growing-children",
)
# A pause hides these problems without fixing them.
HALTED_BY_PAUSE = (*_LOOPS, "field-fight", "saturated-queue", "growing-children")
# A manager can detect these only by running the objects, if it has a controller for them.
SHOWN_BY_RUNS = (*HALTED_BY_PAUSE, *_OF_RUNS, "mapper-failing", "degraded")
# These findings link to the runs since they began.
WITH_RECENT_RUNS = (*HALTED_BY_PAUSE, "stuck-deletion")
# These findings link to runs. Those not in `WITH_RECENT_RUNS` link to earlier runs too.
WITH_RUNS = (*WITH_RECENT_RUNS, *_OF_RUNS, "orphaned-finalizer", "degraded")
# The snippet of these findings is a stack, which only users who may read logs can see.
WITH_STACKS = ("slow-reconcile", "mapper-failing", "detector-failing", "conversion-failing")
