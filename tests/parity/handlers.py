"""A kopf operator with every type of handler. Each call adds a line to calls.jsonl.

Older kopf versions can call a handler twice if two writes to one object overlap. So a Widget has
no status subresource and no timers, which leaves one write for each pass over it.
"""

import asyncio
import json
import os
import time

import kopf

GROUP = os.environ["OPERATOR_GROUP"]
WIDGETS = GROUP, "v1", "widgets"
WORKERS = GROUP, "v1", "workers"
ORDERS = GROUP, "v1", "orders"
COLOURS = GROUP, "v1", "colours"
MANAGED = {"managed": "yes"}
# kopf 1.44 crashes if a daemon ends while it is still telling the object's others to stop.
DAEMON_STOP_TIME = 0.1
ARGUMENTS = (
    *("reason", "retry", "old", "new", "diff", "param", "type", "memo", "namespace"),
    *("spec", "labels", "operation", "subresource", "userinfo"),
)


def note(handler, given, **more):
    call = {"handler": handler, "object": given.get("name", "operator"), "keywords": sorted(given)}
    call |= {name: given[name] for name in ARGUMENTS if name in given}
    if "by_shade" in given:
        call["index"] = {shade: sorted(names) for shade, names in given["by_shade"].items()}
    with open("calls.jsonl", "a") as file:  # noqa: PTH123
        file.write(json.dumps(call | more, default=as_json) + "\n")


def as_json(value):
    if isinstance(value, kopf.Diff):
        return list(value)
    return dict(value) if hasattr(value, "keys") else str(value)


@kopf.on.startup(param="at the start")
def startup(**given):
    note("startup", given, kopf=kopf.__version__)
    given["memo"].greeting = "hello"
    settings = given["settings"]
    settings.posting.loggers = True
    settings.peering.lifetime = 6  # kopf then renews its entry every second.
    settings.background.cancellation_polling = 0.1
    (getattr(settings, "queueing", None) or settings.batching).exit_timeout = 0.5
    settings.admission.managed = GROUP
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        port=int(os.environ["OPERATOR_WEBHOOK_PORT"]),
        certfile="webhook.crt",
        pkeyfile="webhook.key",
    )
    if hasattr(settings.watching, "label_selectors"):
        settings.watching.label_selectors[COLOURS] = "hidden!=yes"


@kopf.on.login()
def login(**given):
    note("login", given)
    return kopf.login_with_kubeconfig(**given)


@kopf.on.cleanup()
async def cleanup(**given):
    note("cleanup", given)


@kopf.on.probe(id="shades")
def probe(**given):
    note("probe", given)
    return sorted(given["by_shade"])


@kopf.index(*COLOURS, labels={"indexed": "yes"})
def by_shade(**given):
    del given["by_shade"]  # At a start, its contents depend on which object is indexed first.
    note("index", given)
    return {given["spec"]["shade"]: given["name"]}


@kopf.on.event(*COLOURS)
async def colour_event(**given):
    event_class = type(given["event"]).__name__  # `yaml.safe_dump` takes only a plain dict.
    note("event", given, version=given["meta"]["resourceVersion"], event_class=event_class)
    if text := given["spec"].get("announce"):
        kopf.info(given["body"], reason="Announced", message=text)


@kopf.on.event(*WIDGETS)
async def widget_event(**given):
    """This also sees kopf's own patches, whose number depends on timing."""
    seen = {name: given[name] for name in ("name", "type", "spec")}
    note("watch", seen, version=given["meta"]["resourceVersion"])


@kopf.on.create(*WIDGETS, labels=MANAGED)
def create(**given):
    note("create", given)
    given["memo"].first_size = given["spec"]["size"]
    given["patch"].status["phase"] = "Ready"
    given["logger"].info("Made a widget of size %d.", given["spec"]["size"])
    kopf.warn(given["body"], reason="Fragile", message="Handle with care.")
    return {"size": given["spec"]["size"]}


@kopf.on.update(*WIDGETS, labels=MANAGED)
async def update(**given):
    note("update", given)


@kopf.on.field(*WIDGETS, labels=MANAGED, field="spec.size", param="size")
@kopf.on.field(*WIDGETS, labels=MANAGED, field="spec.shape", param="shape")
def field(**given):
    note("field", given)
    return given["new"]


@kopf.on.resume(*WIDGETS, labels=MANAGED)
async def resume(**given):
    note("resume", given)


@kopf.on.delete(*WIDGETS, labels=MANAGED)
def delete(**given):
    note("delete", given)
    if not given["retry"]:
        raise kopf.TemporaryError("It is still in use.", delay=0.1)


@kopf.on.create(*WIDGETS, id="annotated", param="annotated", annotations={"note": kopf.PRESENT})
@kopf.on.create(*WIDGETS, id="big", param="big", when=lambda spec, **_: spec["size"] > 99)
@kopf.on.update(*WIDGETS, id="lit", param="lit", field="spec.lamp", old="off", new="on")
def filtered(**given):
    note(given["param"], given)


@kopf.on.create(*WIDGETS, field="spec.error", value=kopf.PRESENT, retries=3, backoff=0.1)
def fail(**given):
    note("fail", given)
    if given["retry"] < given["spec"]["failures"]:
        raise {
            "temporary": kopf.TemporaryError("Not yet.", delay=0.1),
            "permanent": kopf.PermanentError("Never."),
            "arbitrary": ValueError("Something broke."),
        }[given["spec"]["error"]]
    return "recovered"


@kopf.on.create(*WIDGETS, labels={"waits": "yes"})
async def wait(**given):
    note("wait", given)
    raise kopf.TemporaryError("Come back in an hour.", delay=3600)


@kopf.on.create(*WIDGETS, field="spec.parts", value=kopf.PRESENT)
async def assemble(**given):
    note("assemble", given)
    for part in given["spec"]["parts"]:

        @kopf.subhandler(id=part, param=part)
        def fit(**given):
            note(given["param"], given)
            if given["param"] == "lid" and not given["retry"]:
                raise kopf.TemporaryError("The glue is wet.", delay=0.1)
            return "fitted"


@kopf.daemon(*WORKERS, labels={"running": "yes"})
async def daemon(**given):
    note("daemon", given, state="started")
    await given["stopped"].wait()
    note("daemon", given, state=why(given["stopped"]))
    await asyncio.sleep(DAEMON_STOP_TIME)


@kopf.daemon(*WORKERS, labels={"running": "yes"})
def thread(**given):
    note("thread", given, state="started")
    given["stopped"].wait()
    note("thread", given, state=why(given["stopped"]))
    time.sleep(DAEMON_STOP_TIME)


def why(stopped):
    """kopf adds flags such as DAEMON_ABANDONED if a daemon is slow to wake up."""
    return "|".join(flag.name for flag in stopped.reason if not flag.name.startswith("DAEMON_"))


@kopf.timer(*WORKERS, interval=3600)
async def hourly(**given):
    note("hourly", given)
    if not given["retry"]:
        raise kopf.TemporaryError("Not yet.", delay=0.1)
    return "done"


@kopf.timer(*WORKERS, interval=0.25)
async def tick(**given):
    note("tick", {name: given[name] for name in ("name", "retry", "spec", "memo")})


@kopf.on.mutate(*ORDERS)
def mutate(**given):
    if not given["dryrun"]:
        note("mutate", given | without_metadata(given))
    if given["operation"] == "CREATE":
        given["patch"].spec["currency"] = "EUR"


@kopf.on.validate(*ORDERS)
async def validate(**given):
    if not given["dryrun"]:
        note("validate", given | without_metadata(given))
    given["warnings"].append(f"The price is in {given['spec'].get('currency')}.")
    if given["spec"]["count"] < 0:
        raise kopf.AdmissionError("The count is negative.", code=422)
    if given["spec"]["count"] == 13:
        raise ValueError("Something broke.")


def without_metadata(given):
    """Webhooks get whole objects as `old` and `new`, with uids and times that always differ."""
    specs = {name: (given[name] or {}).get("spec") for name in ("old", "new") if name in given}
    return specs | {"diff": [each for each in given.get("diff", ()) if each.field[:1] == ("spec",)]}


@kopf.on.create(*ORDERS)
def accept(**given):
    note("accept", given)
    return "accepted"
