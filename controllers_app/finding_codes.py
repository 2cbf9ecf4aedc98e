"""The label and meaning of each finding code, and the groups of codes that get special handling."""

from typing import NamedTuple


class Code(NamedTuple):
    label: str
    meaning: str
    link_label: str = ""  # The label of the button that leads to the finding's `link`.


# The managers' detectors report these findings.
_REPORTED = {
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
    "events-forbidden": Code("Events forbidden", "The operator may not post Events."),
    "mapper-failing": Code("Failing mapper, filter or index", "It raises, so runs may be lost."),
    "detector-failing": Code("Failing detector", "One of Pilothouse's own checks has crashed."),
}

_MANAGERS = "See the managers"
_WEBHOOKS = "See the webhooks"
_CONTROLLERS = "See the controllers"

# The dashboard finds these itself, in `dashboard/checks/`.
CHECKED = {
    "manager-silent": Code("Silent manager", "No heartbeat comes, and no other leads.", _MANAGERS),
    "replica-silent": Code("Silent replica", "No heartbeat comes, but another leads.", _MANAGERS),
    "operator-stopped": Code("Stopped operator", "All of its managers have stopped.", _MANAGERS),
    "manager-blocked": Code("Blocked manager", "Its event loop does not answer.", _MANAGERS),
    "several-leaders": Code("Several leaders", "Managers that share no Lease all lead.", _MANAGERS),
    "check-failing": Code("Failing probe check", "/healthz or /readyz fails.", _MANAGERS),
    "runnable-failing": Code("Failing runnable", "A background task has crashed.", _MANAGERS),
    "cluster-unreachable": Code("Unreachable cluster", "The API server is silent.", _MANAGERS),
    "cluster-ambiguous": Code("Ambiguous cluster", "Two clusters look alike.", _MANAGERS),
    "controller-not-running": Code("Waiting controller", "It has not started.", _CONTROLLERS),
    "failure-rate": Code("High failure rate", "Many runs need a retry.", "See the failures"),
    "paused": Code("Pause", "Someone has paused a controller.", "See the controller"),
    "canary": Code("Canary", "A new revision has paused itself.", "See the deploy"),
    "conflict": Code("Conflict", "Two registrations claim the same thing.", "See the conflict"),
    "webhook-failing": Code("Failing webhook", "A handler crashes or hangs.", "See the requests"),
    "certificate-unusable": Code("Unusable certificate", "Its files cannot be loaded.", _WEBHOOKS),
    "webhook-misconfigured": Code(
        "Misconfigured webhook", "A webhook in the cluster calls nothing, or twice.", _WEBHOOKS
    ),
    "webhooks-unchecked": Code("Unchecked webhooks", "Their state is unknown.", _WEBHOOKS),
    "observing-failing": Code("Unobserved kind", "A kind cannot be discovered.", _CONTROLLERS),
    "scrape-failing": Code("Unreadable metrics", "An operator cannot be scraped.", _CONTROLLERS),
    "history-late": Code("Late history", "A manager's reports are not being stored.", _MANAGERS),
    "history-gap": Code("History gap", "Records were dropped, lost, or could not be stored."),
    "notification-failing": Code(
        "Failing notifications", "Messages do not reach a receiver.", "See the receivers"
    ),
    "checks-crashing": Code("Crashing checks", "One of the dashboard's own checks raises."),
}
CODES = _REPORTED | CHECKED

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
# Each of these findings says why an operator is not working, or why nothing new is known about it.
OUTAGES = (
    "manager-silent",
    "operator-stopped",
    "manager-blocked",
    "cluster-unreachable",
    "history-late",
    "controller-not-running",
)
# The Webhooks page lists these, and any other finding that names a webhook's path.
ABOUT_WEBHOOKS = ("webhook-drift", "certificate-unusable", "webhook-misconfigured")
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
