"""What kopf's handlers did, as history, findings and explanations tell it."""

import asyncio
import itertools
import json

import kopf
import kr8s
import kubernetes
import kubernetes_asyncio
import pykube
import pytest

from pilothouse.client import journal
from pilothouse.controller import late_writes
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.registration import register
from pilothouse.testing import eventually
from tests.support.findings import raised, resolved
from tests.support.kopf import STRICTS, THINGS, explained, runs_of
from tests.support.things import GROUP, ConfigMap, Strict, Thing


def test_each_type_of_handler_is_recorded_with_its_cause(cluster, client, run, monkeypatch):
    monkeypatch.setattr(late_writes, "RECORD_EVERY", 0.05)

    @kopf.on.startup()
    def start(memo, **_):
        memo.greeting = "hello"

    @kopf.index(THINGS)
    def by_name(name, **_):
        return {name: True}

    @kopf.on.create(THINGS)
    async def create(memo, by_name, logger, **_):
        logger.info("%s %s", memo.greeting, list(by_name))

        @kopf.subhandler(id="part")
        def part(**_):
            return "done"

    @kopf.on.field(THINGS, field="spec.size", old=1)
    def resize(new, **_):
        return new

    @kopf.timer(THINGS, interval=60)
    def tick(**_):
        pass

    @kopf.daemon(THINGS, cancellation_polling=0.05)
    def attend(stopped, logger, **_):
        logger.info("attending")
        stopped.wait()

    @kopf.on.delete(THINGS)
    def leave(**_):
        pass

    running = run().wait_running()
    listed = running.controller()
    assert (listed["name"], listed["kind"]) == ("things", "Thing")
    assert [each["type"] for each in listed["handlers"]] == [
        *("index", "create", "field", "timer", "daemon", "delete")
    ]
    assert {each["file"] for each in listed["handlers"]} == {__file__}

    thing = client.create(Thing.new("a", spec={"size": 1}))
    (created,) = runs_of(cluster, "create")
    assert [(t["type"], t["writer"]) for t in created["triggers"]] == [("created", "test")]
    assert [task["name"] for task in created["tasks"]] == ["create/part", "create"]
    assert created["logs"][0]["message"] == "hello ['a']"
    assert ["status[create/part]"] in [write["paths"] for write in created["writes"]]
    (trigger,) = runs_of(cluster, "tick")[0]["triggers"]
    assert (trigger["type"], trigger["handler"]) == ("period", "tick")
    assert runs_of(cluster, "attend")[0]["tasks"][0]["result"] == "running"
    message = explained(running, cluster, "a", "scheduled")["message"]
    assert "tick is next called" in message
    assert "Daemons that are running: attend" in message

    client.patch(thing, {"spec": {"size": 2}})
    (trigger,) = runs_of(cluster, "resize/spec.size")[0]["triggers"]
    assert (trigger["paths"], trigger["writer"]) == (["spec.size"], "test")
    eventually(lambda: "resize/spec.size" in client.get(Thing, "a")["status"])
    client.patch(thing, {"spec": {"color": "red"}})
    assert explained(running, cluster, "a", "filtered")["paths"] == ["spec.color"]

    client.delete(thing)
    assert runs_of(cluster, "leave")[0]["triggers"][0]["type"] == "deleted"
    eventually(lambda: cluster.reconciles[-1]["outcome"] == "gone")
    assert running.controller()["waiting"] == []


def test_a_write_by_another_kinds_handler_is_no_ignored_edit(cluster, client, run):
    kopf.on.create(THINGS, id="made")(lambda **_: None)

    @kopf.on.create("configmaps", labels={"for": cluster.namespace})
    def paint(namespace, **_):
        api = kubernetes.client.CustomObjectsApi()
        api.patch_namespaced_custom_object(
            GROUP, "v1", namespace, "things", "a", {"spec": {"color": "red"}}
        )

    def is_handled(color):
        annotations = client.get(Thing, "a")["metadata"].get("annotations", {})
        return color in annotations.get("kopf.zalando.org/last-handled-configuration", "")

    running = run()
    thing = client.create(Thing.new("a", spec={"color": "green"}))
    eventually(lambda: is_handled("green"))
    client.patch(thing, {"spec": {"color": "blue"}})
    explained(running, cluster, "a", "filtered")

    client.create(ConfigMap.new("paint", labels={"for": cluster.namespace}))
    eventually(lambda: is_handled("red"))
    explained(running, cluster, "a", "idle")


def test_a_pass_with_too_many_calls_to_record_keeps_the_failed_one(
    cluster, client, run, monkeypatch
):
    monkeypatch.setattr(journal, "MAX_TASKS", 3)

    def succeed(**_):
        pass

    def fail(**_):
        raise ValueError("the last one")

    for number in range(4):
        kopf.on.event(THINGS, id=f"fine-{number}")(succeed)
    kopf.on.event(THINGS, id="broken")(fail)

    run()
    client.create(Thing.new("a"))
    record = runs_of(cluster, "broken")[0]
    assert [task["name"] for task in record["tasks"]] == ["fine-1", "fine-2", "broken"]
    assert record["tasks_omitted"] == 2


def test_a_failure_stands_until_its_own_handler_succeeds(cluster, client, run):
    @kopf.on.create(THINGS)
    @kopf.on.update(THINGS)
    def handle(spec, **_):
        if spec["mode"] == "later":
            raise kopf.TemporaryError("not yet", delay=600)
        if spec["mode"] == "never":
            raise kopf.PermanentError("no use")

    @kopf.timer(THINGS, interval=0.2)
    def tick(**_):
        pass

    running = run()
    client.create(Thing.new("a", spec={"mode": "later"}))
    (failed,) = runs_of(cluster, "handle")
    assert (failed["outcome"], failed["error"]) == ("error", "TemporaryError: not yet")
    assert failed["next_at"] - failed["started_at"] == pytest.approx(600, abs=30)
    assert "kopf/_core" not in failed["traceback"]
    assert failed["waiting"]
    assert "Reconcile now" not in explained(running, cluster, "a", "backing-off")["fix"]

    never = client.create(Thing.new("b", spec={"mode": "never"}))
    finding = raised(running, "failing", "handle: PermanentError: no use")
    assert "Reconcile now" not in finding["fix"]
    explained(running, cluster, "b", "given-up")
    eventually(lambda: any("no use" in each["still_failing"] for each in list(cluster.reconciles)))
    assert not any("not yet" in each["still_failing"] for each in list(cluster.reconciles))
    client.patch(never, {"spec": {"mode": "fine"}})
    resolved(running, "failing")


def test_a_timer_goes_on_after_a_permanent_error_and_is_not_said_to_give_up(cluster, client, run):
    @kopf.timer(THINGS, interval=0.1)
    def tick(**_):
        raise kopf.PermanentError("no use")

    run()
    client.create(Thing.new("a"))
    assert {each["outcome"] for each in runs_of(cluster, "tick", 3)} == {"error"}


def test_the_writes_of_each_client_library_are_recorded(cluster, client, run):
    def page(name, namespace):
        obj = ConfigMap.new(name, namespace, data={"key": "s3cret"})
        kopf.adopt(obj)
        return obj

    @kopf.on.create(THINGS)
    def official(namespace, **_):
        made = kubernetes.client.CoreV1Api().create_namespaced_config_map(
            namespace, page("official", namespace)
        )
        return made.metadata.name

    @kopf.on.create(THINGS)
    async def asynchronous(namespace, **_):
        await kubernetes_asyncio.config.load_kube_config()
        async with kubernetes_asyncio.client.ApiClient() as api:
            core = kubernetes_asyncio.client.CoreV1Api(api)
            made = await core.create_namespaced_config_map(
                namespace, page("asynchronous", namespace)
            )
        return made.metadata.name

    @kopf.on.create(THINGS)
    def through_pykube(namespace, **_):
        api = pykube.HTTPClient(pykube.KubeConfig.from_file())
        (made := pykube.ConfigMap(api, page("through-pykube", namespace))).create()
        return made.name

    @kopf.on.create(THINGS)
    def through_kr8s(namespace, **_):
        (made := kr8s.objects.ConfigMap(page("through-kr8s", namespace))).create()
        return made.name

    run()
    thing = client.create(Thing.new("a"))
    for handler in ("official", "asynchronous", "through_pykube", "through_kr8s"):
        (record,) = runs_of(cluster, handler)
        name, write = handler.replace("_", "-"), record["writes"][0]
        assert record["error"] == ""
        assert (write["verb"], write["name"], write["status"]) == ("create", name, 201)
        assert "data.key" in write["paths"]
    assert len(client.list(ConfigMap, cluster.namespace, owner=thing)) == 4
    assert "s3cret" not in json.dumps(cluster.reconciles)


def test_a_pruned_result_is_a_lost_write_and_a_refused_one_keeps_no_value(cluster, client, run):
    @kopf.timer(STRICTS, interval=0.15, labels={"case": "pruned"})
    def pruned(**_):
        return "s3cret"

    @kopf.on.create(STRICTS, labels={"case": "refused"})
    def refused(patch, **_):
        patch.status["size"] = "s3cret"

    running = run()
    for case in ("pruned", "refused", "neither"):
        client.create(Strict.new(case, labels={"case": case}))
    raised(running, "lost-write", "keeps writing status.pruned")
    (record,) = runs_of(cluster, "refused")
    assert (record["outcome"], record["writes"][-1]["status"]) == ("terminal", 422)
    assert "s3cret" not in json.dumps(cluster.reconciles)
    assert "label case" in explained(running, cluster, "neither", "not-selected", Strict)["message"]


def test_a_refusal_keeps_no_value_from_a_sub_handler_or_an_unseen_thread(cluster, client, run):
    def make(namespace):
        page = ConfigMap.new("a", labels={"key": "s3cret!"})
        kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, page)

    @kopf.on.create(THINGS)
    async def unseen(namespace, **_):
        await asyncio.get_running_loop().run_in_executor(None, make, namespace)

    @kopf.on.create(THINGS)
    async def parent(namespace, **_):
        await kopf.execute(fns={"part": lambda **_: make(namespace)})

    run()
    client.create(Thing.new("a"))
    for handler in ("unseen", "parent/part"):
        assert runs_of(cluster, handler)[0]["outcome"] == "error"
    assert "s3cret" not in json.dumps(cluster.reconciles)


def test_a_handler_that_triggers_itself_is_a_hot_loop(cluster, client, run, no_batching):
    flips = itertools.cycle("ab")

    @kopf.on.event(THINGS)
    def flip(patch, **_):
        patch.status["side"] = next(flips)

    running = run()
    client.create(Thing.new("a"))
    raised(running, "hot-loop", "status.side")
    facts = "They keep changing status.side. kopf sets its own pace"
    eventually(lambda: facts in explained(running, cluster, "a")["message"])


def test_a_handler_that_blocks_kopfs_loop_is_seen_where_it_stands(cluster, client, run, gate):
    @kopf.on.create(THINGS)
    async def block(**_):
        await asyncio.sleep(0)
        gate.wait(60)

    @kopf.on.create(STRICTS)
    def wait(**_):
        gate.wait(60)

    running = run()
    client.create(Strict.new("a"))
    eventually(lambda: __file__ in explained(running, cluster, "a", "running", Strict)["message"])
    client.create(Thing.new("a"))
    explained(running, cluster, "a", "running")
    gate.set()


def test_a_kind_that_is_not_served_waits_and_says_why(run):
    kopf.on.create("absents.example.com")(lambda **_: None)
    waiting = run().controller("absents")
    assert waiting["state"] == "waiting"
    assert "CustomResourceDefinition" in waiting["detail"]


def test_a_start_up_handler_that_gives_up_stops_the_manager_with_its_error(start, registry):
    @kopf.on.startup()
    def configure(**_):
        raise kopf.PermanentError("no licence")

    running = start(lambda manager: register(manager, registry))
    failure = eventually(lambda: running.thread.failure)
    assert isinstance(failure, StartupError)
    assert "no licence" in str(failure)
