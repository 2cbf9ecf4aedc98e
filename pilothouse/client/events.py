"""Implements `Client.event`. A repeated Event adds to the count of the first one."""

import logging
from functools import partial

from pilothouse.client.api_request import MERGE_PATCH
from pilothouse.client.event_history import BURST, REFILL_SECONDS
from pilothouse.client.journal import identity
from pilothouse.client.patches import timestamp
from pilothouse.client.session import Session
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.errors import ApiError, NotFound, answered_status
from pilothouse.kube.kind import Kind, Object, label
from pilothouse.masking.masks import mask
from pilothouse.reports.text import clip

log = logging.getLogger("pilothouse.events")

EVENT = Kind("v1", "Event")
_EVENTS = APIResource(EVENT, "events", namespaced=True, has_status=False)
_MESSAGE_CHARS = 1024
_TIMEOUT = 5


async def post_event(
    session: Session, obj: Object, reason: str, message: str, warning: bool
) -> None:
    session.check_write()
    metadata = obj["metadata"]
    namespace = metadata.get("namespace") or "default"
    event: Object = {
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": clip(mask(str(message)), _MESSAGE_CHARS),
    }
    history = session.connection.events
    # Each type of Event has its own limit, so that Normal Events cannot crowd out a Warning.
    subject = session.caller.field_manager, label(obj), metadata.get("uid", ""), event["type"]
    name, count = history.count((*subject, reason, event["message"]), metadata["name"])
    if not (limit := history.limit(subject)).take():
        if limit.refusals == 1:
            log.warning(
                "%s Events for %s are being dropped. The limit is %d, and then one every %d s.",
                event["type"],
                label(obj),
                BURST,
                REFILL_SECONDS,
            )
        return

    # The pause that holds an Event is that of the object which the Event is about.
    async with session.writing((metadata.get("namespace", ""), metadata["name"])):
        try:
            status = await _send(session, obj, EVENT.new(name, namespace, count=count, **event))
        except ApiError as error:
            # An Event only informs people, so its failure does not fail the run.
            status = answered_status(error)
            history.note_refusal(namespace, error.message)
            log.warning("Could not post the event %s for %s: %s", reason, label(obj), error)
        # An Event bypasses the recorder, so that it does not count as a change to the cluster.
        if journal := session.caller.journal:
            changed = status < 300 if 200 <= status < 500 else None
            journal.add_write("event", identity(EVENT, namespace, name), [], status, changed)


async def _send(session: Session, obj: Object, event: Object) -> int:
    transport = session.connection.api.transport
    request = partial(transport.request, timeout=_TIMEOUT, check=session.check_write)
    namespace, name = event["metadata"]["namespace"], event["metadata"]["name"]
    now = timestamp()
    if event["count"] > 1:
        repeat = {"count": event["count"], "lastTimestamp": now}
        try:
            status, _ = await request(
                "PATCH", _EVENTS.path(namespace, name), repeat, content_type=MERGE_PATCH
            )
        except NotFound:
            pass  # The Event has expired or was never stored, so it is created below.
        else:
            return status
    involved = {key: obj["metadata"].get(key) for key in ("name", "namespace", "uid")}
    event |= {
        "involvedObject": {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **involved},
        "source": {"component": session.caller.field_manager},
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
    status, _ = await request("POST", _EVENTS.path(namespace), event)
    return status
