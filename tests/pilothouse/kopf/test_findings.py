"""Which failures and fights of kopf's handlers are findings, and how long they last."""

import os
import subprocess
import sys

import kopf
import kubernetes
import yaml

from pilothouse.testing import eventually
from tests.support.findings import findings, raised, resolved
from tests.support.kopf import THINGS, explained, runs_of
from tests.support.things import Account, Thing


def test_errors_of_one_type_from_one_line_are_one_finding(client, run):
    @kopf.on.create(THINGS)
    def connect(spec, **_):
        if "host" not in spec:
            raise kopf.PermanentError("no host is given")
        raise kopf.PermanentError(f"{spec['host']} does not answer")

    for name, spec in {"a": {"host": "ash"}, "b": {"host": "birch"}, "c": {}}.items():
        client.create(Thing.new(name, spec=spec))
    running = run()

    raised(running, "failing", "ash does not answer", count=2)
    raised(running, "failing", "no host is given", count=1)
    assert len(findings(running, "failing")) == 2


def handled(client, name, change):
    """Edit a Thing, and wait until kopf has finished with the edit."""

    def last_handled():
        annotations = client.get(Thing, name)["metadata"].get("annotations", {})
        return annotations.get("kopf.zalando.org/last-handled-configuration")

    before = eventually(last_handled)
    client.patch(Thing.new(name), change)
    eventually(lambda: last_handled() != before)


def test_a_wait_is_not_failing_until_it_uses_up_its_retries(cluster, client, run):
    @kopf.on.create(THINGS, labels={"case": "patient"})
    def patient(**_):
        raise kopf.TemporaryError("no database yet", delay=0.05)

    @kopf.on.create(THINGS, labels={"case": "limited"}, retries=2)
    def limited(**_):
        raise kopf.TemporaryError("no cache yet", delay=0.05)

    running = run()
    for case in ("patient", "limited"):
        client.create(Thing.new(case, labels={"case": case}))
    runs_of(cluster, "patient", 4)
    raised(running, "failing", "no cache yet", step=20)
    assert len(findings(running)) == 1
    assert [each["name"] for each in running.controller()["failing"]] == ["limited"]
    message = explained(running, cluster, "patient", "backing-off")["message"]
    assert "It has been waiting" in message
    assert "no database yet" in message


def test_the_first_error_is_given_when_retries_fail_on_what_it_left(cluster, client, run):
    @kopf.on.create(THINGS, backoff=0.05)
    def create(namespace, **_):
        core = kubernetes.client.CoreV1Api()
        service = {"metadata": {"name": "db"}, "spec": {"ports": [{"port": 5432}]}}
        core.create_namespaced_service(namespace, service)
        core.create_namespaced_persistent_volume_claim(namespace, {"metadata": {"name": "db"}})

    running = run()
    client.create(Thing.new("a"))
    finding = raised(running, "failing", "already exists", step=5)
    for message in (finding["message"], explained(running, cluster, "a", "backing-off")["message"]):
        latest, first = message.split("The first error was")
        assert "already exists" in latest
        assert "Required value" in first


def test_a_permanent_error_lasts_until_its_work_is_done_or_unwanted(cluster, client, run):
    @kopf.on.create(THINGS, id="install")
    @kopf.on.update(THINGS, id="upgrade", field="spec.version")
    def install(spec, **_):
        if spec["version"] == 0:
            raise kopf.PermanentError("no such version")

    @kopf.on.update(THINGS, labels={"backup": "yes"}, field="spec.size", new=9)
    def resize(**_):
        raise kopf.PermanentError("too large")

    @kopf.on.update(THINGS)
    def other(**_):
        pass

    def failing():
        return [each["name"] for each in running.controller()["failing"]]

    running = run()
    for name in ("mended", "deleted"):
        client.create(Thing.new(name, spec={"version": 0}, metadata={"finalizers": ["a.b/c"]}))
    for name in ("reverted", "unlabelled"):
        client.create(Thing.new(name, labels={"backup": "yes"}, spec={"version": 1, "size": 1}))
        handled(client, name, {"spec": {"size": 9}})
    names = ["deleted", "mended", "reverted", "unlabelled"]
    for name in names:
        handled(client, name, {"spec": {"color": "red"}})
        handled(client, name, {"spec": {"color": "blue"}})
    assert failing() == names

    client.delete(Thing.new("deleted"))
    client.patch(Thing.new("mended"), {"spec": {"version": 1}})
    client.patch(Thing.new("reverted"), {"spec": {"size": 1}})
    client.patch(Thing.new("unlabelled"), {"metadata": {"labels": None}})
    eventually(lambda: failing() == [])


def test_a_callback_ends_a_permanent_error_only_if_it_looks_at_the_state(client, run):
    def refuse(**_):
        raise kopf.PermanentError("too large")

    def has_grown(old, new, **_):
        return old is not None and old["spec"]["size"] < new["spec"]["size"]

    kopf.on.update(THINGS, id="shard", when=lambda spec, **_: spec.get("shards"))(refuse)
    kopf.on.update(THINGS, id="grow", when=has_grown)(refuse)
    kopf.on.update(THINGS, id="other")(lambda **_: None)
    running = run()
    client.create(Thing.new("sharded", spec={"size": 1}))
    client.create(Thing.new("grown", spec={"size": 1}))
    handled(client, "sharded", {"spec": {"shards": 2}})
    handled(client, "grown", {"spec": {"size": 2}})
    eventually(lambda: len(running.controller()["failing"]) == 2)

    for name in ("grown", "sharded"):
        handled(client, name, {"spec": {"shards": 0}})
    eventually(lambda: [each["name"] for each in running.controller()["failing"]] == ["grown"])


def test_a_sub_handlers_error_outlasts_its_parent_and_hides_no_other_error(cluster, client, run):
    @kopf.on.create(THINGS)
    @kopf.on.update(THINGS, field="spec.users")
    async def users(spec, **_):
        def add(**_):
            raise kopf.PermanentError("the name is taken")

        await kopf.execute(fns=dict.fromkeys(spec["users"], add))

    @kopf.on.event(THINGS, labels={"audit": "yes"})
    def audit(**_):
        raise ValueError("no audit log")

    running = run()
    client.create(Thing.new("a", spec={"users": ["root"]}))
    handled(client, "a", {"metadata": {"labels": {"audit": "yes"}}})
    raised(running, "failing", "no audit log")
    raised(running, "failing", "the name is taken")
    assert "Another handler has failed" in explained(running, cluster, "a", "given-up")["message"]

    client.patch(Thing.new("a"), {"metadata": {"labels": None}, "spec": {"users": []}})
    resolved(running, "failing")


def test_a_daemon_and_a_timer_of_one_operator_are_one_writer(cluster, client, run):
    @kopf.daemon(THINGS, cancellation_polling=0.05)
    def turn_on(name, namespace, stopped, **_):
        while not stopped.wait(0.05):
            turn(name, namespace, True)

    @kopf.timer(THINGS, interval=0.05)
    def turn_off(name, namespace, **_):
        turn(name, namespace, False)

    def turn(name, namespace, is_on):
        kubernetes.client.CustomObjectsApi().patch_namespaced_custom_object(
            Thing.group, "v1", namespace, "things", name, {"spec": {"on": is_on}}
        )

    running = run()
    client.create(Thing.new("a", spec={"on": False}))
    for calls in (10, 20, 30):
        runs_of(cluster, "turn_off", calls)
        running.clock.advance(10)
        assert findings(running, "field-fight") == []


def test_a_second_kopf_operator_that_removes_the_shared_finalizer(cluster, client, run, tmp_path):
    kopf.on.delete(THINGS)(lambda **_: None)
    running = run()
    client.create(Thing.new("a"))

    file = tmp_path / "other.py"
    file.write_text(f"import kopf\nkopf.on.create({THINGS!r})(lambda **_: None)")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", cluster.namespace, file]
    with subprocess.Popen(
        command, env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    ) as other:
        try:
            found = raised(running, "field-fight", "metadata.finalizers")
        finally:
            other.kill()
    assert (found["paths"], found["controllers"]) == (["metadata.finalizers"], ["things"])
    assert "settings.persistence.finalizer" in found["fix"]


def test_an_error_of_the_official_client_is_the_servers_message(cluster, client, run):
    @kopf.on.create(THINGS)
    def read(namespace, **_):
        with kubernetes.config.new_client_from_config(os.environ["KUBECONFIG"]) as api:
            kubernetes.client.CoreV1Api(api).read_namespaced_config_map("absent", namespace)

    run()
    client.create(Thing.new("a"))
    assert runs_of(cluster, "read", 1)[0]["error"].endswith(': (404) configmaps "absent" not found')


def test_kopfs_own_events_are_forbidden(cluster, client, run):
    @kopf.on.startup()
    def skip_the_crds(settings, **_):
        settings.scanning.disabled = True

    @kopf.on.create(THINGS)
    def announce(body, **_):
        kopf.info(body, reason="Made", message="It was made")

    account = Account(cluster)
    account.grant("things", "get", "list", "watch", "patch")
    client.create(Thing.new("a"))
    running = run(via=account.config)
    found = raised(running, "events-forbidden", f"in the namespace {cluster.namespace}")
    account.grant_rule(*yaml.safe_load(found["snippet"]))
    resolved(running, "events-forbidden")
