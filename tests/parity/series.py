"""The series of edits. Each step waits until the operator has finished with it."""

import json
from collections import defaultdict
from datetime import UTC, datetime

import kopf
import requests

from tests.parity.side import WEBHOOK_CONFIGURATIONS, Peering, without_repeats

HAS_SELECTORS = hasattr(kopf.OperatorSettings().watching, "label_selectors")
# The versions that renamed `batching` to `queueing` also stopped merging an object's events.
MERGES_EVENTS = not hasattr(kopf.OperatorSettings(), "queueing")

MANAGED = {"managed": "yes"}
INDEXED = {"indexed": "yes"}
LAST_HANDLED = "kopf.zalando.org/last-handled-configuration"
WAIT_PROGRESS = "kopf.zalando.org/wait"


def first_start(side):
    side.client.create(Peering.new("shop"))
    side.create(side.Colour, "ruby", INDEXED, shade="red")
    side.create(side.Colour, "notice")
    side.create(side.Widget, "early", MANAGED, size=1)
    side.start()
    wait_until_handled(side, "early")
    wait_for_colours(side)
    side.note("liveness", ask_liveness(side))


def index(side):
    wait_for_event(side, side.create(side.Colour, "sky", INDEXED, shade="blue"))
    wait_for_event(side, side.edit(side.Colour, "sky", shade="red"))
    wait_for_event(side, side.edit(side.Colour, "sky", {"indexed": None}))
    wait_for_event(side, side.edit(side.Colour, "sky", INDEXED, shade="grey"))
    side.delete(side.Colour, "sky")
    side.wait_for_call("event", "sky", type="DELETED")


def selectors(side):
    wait_for_event(side, side.create(side.Colour, "shy", INDEXED, shade="pink"))
    side.edit(side.Colour, "shy", {"hidden": "yes"})
    side.wait_for_call("event", "shy", type="DELETED" if HAS_SELECTORS else "MODIFIED")
    if HAS_SELECTORS:
        side.edit(side.Colour, "shy", shade="beige")
        side.create(side.Colour, "unseen", INDEXED | {"hidden": "yes"}, shade="black")
    wait_for_event(side, side.edit(side.Colour, "shy", {"hidden": None}))


def burst(side):
    for count in range(10):
        edited = side.edit(side.Colour, "notice", count=count)
        if MERGES_EVENTS:
            wait_for_event(side, edited)
    wait_for_event(side, edited)


def life_cycle(side):
    side.create(side.Widget, "plain", MANAGED, size=1)
    wait_until_handled(side, "plain")
    for change in ({"size": 2}, {"shape": "round"}, {"labels": {"tier": "gold"}}, {"shape": None}):
        side.edit(side.Widget, "plain", **change)
        wait_until_handled(side, "plain")
    side.client.patch(side.find(side.Widget, "plain"), {"status": {"remark": "This is no update."}})
    wait_until_handled(side, "plain")
    side.delete(side.Widget, "plain")
    side.wait_for_call("watch", "plain", type="DELETED")


def filters(side):
    side.create(side.Widget, "ignored", size=1)
    side.create(side.Widget, "noted", annotations={"note": "any"}, size=1)
    side.create(side.Widget, "huge", size=100)
    side.create(side.Widget, "lamp", size=1, lamp="off")
    side.create(side.Widget, "adopted", size=1)
    wait_until_handled(side, "noted", "huge", "lamp")
    for name in ("ignored", "adopted"):
        side.wait_for_call("watch", name)
    for lamp in ("on", "off"):
        side.edit(side.Widget, "lamp", lamp=lamp)
        wait_until_handled(side, "lamp")
    side.edit(side.Widget, "adopted", MANAGED)
    wait_until_handled(side, "adopted")
    side.edit(side.Widget, "adopted", {"managed": None})
    side.wait(
        lambda: "finalizers" not in side.find(side.Widget, "adopted")["metadata"],
        "the removal of the finalizer",
    )
    wait_for_event(side, side.find(side.Widget, "adopted"), "watch")


def retries(side):
    cases = {
        "temporary": {"error": "temporary", "failures": 2},
        "arbitrary": {"error": "arbitrary", "failures": 1},
        "permanent": {"error": "permanent", "failures": 9},
        "spent": {"error": "temporary", "failures": 9},
    }
    for name, spec in cases.items():
        side.create(side.Widget, name, size=1, **spec)
    side.create(side.Widget, "patient", {"waits": "yes"}, size=1)
    wait_until_handled(side, *cases)
    wait_until_delayed(side, retry=0)


def sub_handlers(side):
    side.create(side.Widget, "box", size=1, parts=["base", "lid"])
    wait_until_handled(side, "box")


def timers_and_daemons(side):
    for name in ("steady", "brief"):
        side.create(side.Worker, name, {"running": "yes"}, pace=1)
        wait_until_working(side, name)
        side.wait_for_call("tick", name)
    side.edit(side.Worker, "brief", {"running": None}, pace=2)
    wait_until_daemons_stop(side, "brief", "FILTERS_MISMATCH")
    side.wait_for_call("tick", "brief", spec={"pace": 2})
    side.note("ticks", without_repeats(call["spec"] for call in side.calls("tick", "brief")))
    side.delete(side.Worker, "brief")
    side.wait(lambda: not side.find(side.Worker, "brief"), "the deletion of the Worker")


def webhooks(side):
    def submit(name, count, *options):
        order = json.dumps(side.Order.new(name, spec={"count": count}))
        result = side.cluster.kubectl("create", "--filename=-", *options, stdin=order)
        return {"status": result.returncode, "stderr": result.stderr}

    side.wait(lambda: "EUR" in submit("trial", 1, "--dry-run=server")["stderr"], "both webhooks")
    for name, count in {"good": 1, "negative": -1, "unlucky": 13}.items():
        side.note(name, submit(name, count))
    side.wait(lambda: "status" in side.find(side.Order, "good"), "the Order's status")
    side.note("configurations", webhook_configurations(side))


def freeze(side):
    side.note("before", wait_for_renewal(side))
    rival = {"priority": 100, "lifetime": 3600, "lastseen": datetime.now(UTC).isoformat()}
    side.client.patch(side.find(Peering, "shop"), {"status": {"rival": rival}})
    wait_until_daemons_stop(side, "steady", "OPERATOR_PAUSING")
    wait_for_renewal(side)
    ticks = len(side.calls("tick"))
    side.edit(side.Widget, "early", size=2)
    side.edit(side.Widget, "early", size=3)
    side.create(side.Widget, "frozen", MANAGED, size=1)
    side.note("during", wait_for_renewal(side))  # A second passes, in which nothing may be called.
    side.note("ticks", len(side.calls("tick")) - ticks)
    side.note("liveness", ask_liveness(side))


def thaw(side):
    side.client.patch(side.find(Peering, "shop"), {"status": {"rival": None}})
    wait_until_handled(side, "early", "frozen")
    wait_until_listed(side)
    side.wait_for_call("tick", "steady")


def stop(side):
    # kopf posts Events from one queue, and drops what is still queued when it stops.
    text = f"The operator stops after {len(side.steps)} steps."
    side.edit(side.Colour, "notice", announce=text)
    side.wait(lambda: any(each["message"] == text for each in side.events()), "the last Event")
    wait_for_event(side, side.edit(side.Colour, "notice", announce=None))
    side.note("events", posted_events(side))
    side.note("exit status", side.stop())
    side.note("peers", side.find(Peering, "shop").get("status"))
    side.note("configurations", webhook_configurations(side))


def start_again(side):
    """Create, update and delete a Widget while no operator runs, and make a retry due."""
    progress = progress_of_wait(side)
    retry = progress["retries"]
    due = {WAIT_PROGRESS: json.dumps(progress | {"delayed": progress["started"]})}
    side.edit(side.Widget, "patient", annotations=due)
    side.edit(side.Widget, "early", size=10 + retry)
    side.create(side.Widget, f"late-{retry}", MANAGED, size=1)
    deleted = f"late-{retry - 1}" if retry > 1 else None
    if deleted:
        side.delete(side.Widget, deleted)
    side.start()
    wait_until_delayed(side, retry)
    wait_until_handled(side, "early", f"late-{retry}")
    if deleted:
        side.wait_for_call("watch", deleted, type="DELETED")
    wait_until_listed(side)
    for widget in side.client.list(side.Widget, side.cluster.namespace, labels=MANAGED):
        if widget["metadata"]["name"] != f"late-{retry}":
            side.wait_for_call("resume", widget["metadata"]["name"])


STEPS = {
    "first start": first_start,
    "index": index,
    "selectors": selectors,
    "burst": burst,
    "life cycle": life_cycle,
    "filters": filters,
    "retries": retries,
    "sub-handlers": sub_handlers,
    "timers and daemons": timers_and_daemons,
    "webhooks": webhooks,
    "first stop": stop,
    "restart": start_again,
    "freeze": freeze,
    "thaw": thaw,
    "second stop": stop,
    "switch to kopf": start_again,
    "third stop": stop,
    "switch back": start_again,
    "last stop": stop,
}


def play(side):
    try:
        for name, edits in STEPS.items():
            with side.step(name):
                edits(side)
    finally:
        side.stop()


def wait_for_event(side, obj, handler="event"):
    metadata = obj["metadata"]
    side.wait_for_call(handler, metadata["name"], version=metadata["resourceVersion"])


def wait_for_colours(side):
    for colour in side.client.list(side.Colour, side.cluster.namespace):
        if "hidden" not in colour["metadata"].get("labels", {}):
            wait_for_event(side, colour)


def wait_until_listed(side):
    wait_for_colours(side)
    for widget in side.client.list(side.Widget, side.cluster.namespace):
        wait_for_event(side, widget, "watch")
    wait_until_working(side, "steady")


def wait_until_handled(side, *names):
    """Wait until kopf has stored each Widget as handled, and has seen that write come back."""

    def is_handled(name):
        widget = side.find(side.Widget, name)
        metadata = widget["metadata"]
        handled = json.loads(metadata.get("annotations", {}).get(LAST_HANDLED, "{}"))
        return (
            handled.get("spec") == widget["spec"]
            and handled.get("metadata", {}).get("labels") == metadata.get("labels")
            and side.calls("watch", name, version=metadata["resourceVersion"])
        )

    side.wait(lambda: all(map(is_handled, names)), f"the handling of {names}")


def progress_of_wait(side):
    annotations = side.find(side.Widget, "patient")["metadata"].get("annotations", {})
    return json.loads(annotations.get(WAIT_PROGRESS, "{}"))


def wait_until_delayed(side, retry):
    side.wait(lambda: progress_of_wait(side).get("retries") == retry + 1, f"the retry {retry}")
    wait_for_event(side, side.find(side.Widget, "patient"), "watch")


def wait_until_working(side, name):
    for daemon in ("daemon", "thread"):
        side.wait_for_call(daemon, name, state="started")
    side.wait_for_call("hourly", name, retry=1)
    side.wait(lambda: "status" in side.find(side.Worker, name), "the timer's result")
    side.wait(lambda: side.find(side.Worker, name)["metadata"].get("finalizers"), "the finalizer")


def wait_until_daemons_stop(side, name, reason):
    for daemon in ("daemon", "thread"):
        side.wait_for_call(daemon, name, state=reason)


def wait_for_renewal(side):
    """Wait until the operator renews its entry in the peering object, and return all entries."""
    peers = {}

    def read():
        peers.update(side.find(Peering, "shop").get("status", {}))
        return peers.get("ourselves")

    before = read()
    side.wait(lambda: read() != before, "a renewal of our entry among the peers")
    return peers


def ask_liveness(side):
    """kopf keeps the probes' answer for 10 s, so ask only once after each start."""
    with requests.Session() as session:
        session.trust_env = False
        answer = session.get(side.liveness, timeout=60, allow_redirects=False)
    return [answer.status_code, answer.headers["Content-Type"], answer.text]


def webhook_configurations(side):
    webhooks = [
        webhook
        for kind in WEBHOOK_CONFIGURATIONS
        for webhook in side.client.get(kind, side.group).get("webhooks", ())
    ]
    for webhook in webhooks:
        assert webhook["clientConfig"].pop("caBundle")  # Each side has its own certificate.
    return webhooks


def posted_events(side):
    """The Events about each object. They are sorted, as kopf's threads post in no fixed order."""
    found = defaultdict(list)
    for event in side.events():
        about = event["involvedObject"]
        if about["kind"] != "Worker":  # Each call of a timer posts one.
            # The other lines are a traceback, which has Pilothouse's frames too.
            message = event["message"].partition("\n")[0]
            fields = event["reportingComponent"], event["type"], event["reason"], message
            found[about["name"]].append(" ".join(fields))
    return {name: sorted(events) for name, events in found.items()}
