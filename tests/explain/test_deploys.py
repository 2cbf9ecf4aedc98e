"""What a deploy wrote, from real native, kopf and Ansible controllers through the database."""

import kopf
import kubernetes
import pytest

from controllers_app.fleet.change_wording import describe_group
from pilothouse import Kind
from pilothouse.ansible import watches
from pilothouse.kopf.registration import register
from pilothouse.testing import eventually
from tests.pilothouse.kopf.conftest import _quick_exit, registry  # noqa: F401
from tests.support import ansible
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.deploys import TIER
from tests.support.kopf import THINGS, runs_of
from tests.support.things import ConfigMap, Thing, get_thing, wait_for_runs

Deployment, Service = Kind("apps/v1", "Deployment"), Kind("v1", "Service")


class Releases:
    """Runs one manager after another, and stores what each reports."""

    def __init__(self, cluster, start):
        self._cluster, self._start = cluster, start
        self._api, self._running, self._stored = Api(make.user("viewer")), None, 0

    def deploy(self, revision, setup):
        if self._running:
            self.latest()
            self._running.stop()
        self._running = self._start(setup, revision=revision)
        self._reporter = make.Reporter(**self._running.thread.snapshot())

    def latest(self):
        self._reporter.report(**self._running.thread.snapshot())
        records = self._cluster.reconciles[self._stored :]
        self._stored += len(records)
        self._reporter.store(*records)
        return self._api.rows("deploys/")[0]

    def wrote(self):
        deploy = self.latest()
        assert deploy["wrote_caveats"] == []
        return [describe_group(each) for each in deploy["wrote"]]


@pytest.fixture
def releases(db, cluster, start):
    return Releases(cluster, start)


def deployment(request, **labels):
    name = request.name
    template = {
        "metadata": {"labels": {"app": name, **labels}},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    }
    return Deployment.new(
        name,
        request.namespace,
        spec={"selector": {"matchLabels": {"app": name}}, "template": template},
    )


def test_a_native_controllers_deploy_and_restart_are_reported_but_not_an_edit(
    releases, cluster, client
):
    async def first(request, client):
        thing = await get_thing(request, client)
        await client.apply(deployment(request), owner=thing)
        service = Service.new(request.name, request.namespace, spec={"ports": [{"port": 80}]})
        await client.apply(service, owner=thing)

    async def second(request, client):
        thing = await get_thing(request, client)
        await client.apply(deployment(request, tier=thing["spec"]["tier"]), owner=thing)
        for service in await client.list(Service, request.namespace):
            if service["metadata"]["name"] == request.name:
                await client.delete(service)
        ready = {"type": "Ready", "status": str(request.name != "b"), "reason": "Tested"}
        stalled = {"type": "Stalled", "status": str(request.name == "b"), "reason": "Tested"}
        await client.patch_status(thing, {"conditions": [ready, stalled]})

    def deploy(revision, reconcile):
        releases.deploy(
            revision, lambda m: m.add_controller("thing", reconcile, kind=Thing, owns=[Deployment])
        )
        cluster.settle()

    things = [client.create(Thing.new(name, spec={"tier": "web"})) for name in "ab"]
    deploy("1", first)
    eventually(lambda: releases.latest()["after"]["health"])
    deploy("2", second)
    expected = [
        f"2 Deployments changed in {TIER}, which restarts their Pods",
        "2 Services were deleted",
    ]
    assert releases.wrote() == expected
    eventually(lambda: (releases.latest()["after"]["health"] or {}).get("degraded") == 1)
    before = releases.latest()["before"]["health"]
    assert (before["degraded"], sum(before.values())) == (0, 2)

    client.patch(things[0], {"spec": {"tier": "edited"}})
    client.create(Thing.new("new", spec={"tier": "web"}))
    cluster.settle()
    deploy("2", second)
    assert (releases.latest()["is_restart"], releases.wrote()) == (False, expected)

    client.create(Service.new("a", spec={"ports": [{"port": 80}]}))
    deploy("2", second)
    assert (releases.latest()["is_restart"], releases.wrote()) == (True, ["1 Service was deleted"])


def test_kopfs_resume_handlers_and_timers_are_reported_but_not_an_edit(releases, cluster, client):
    handlers = kopf.get_default_registry()

    def patch(name, namespace, **data):
        api = kubernetes.client.CoreV1Api()
        api.patch_namespaced_config_map(name, namespace, {"data": data})

    @kopf.on.create(THINGS)
    def create(name, namespace, **_):
        for each in (f"{name}-resumed", f"{name}-timed"):
            page = ConfigMap.new(each, data={"first": "1"})
            kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, page)

    releases.deploy("1", lambda manager: register(manager, handlers))
    thing = client.create(Thing.new("a", spec={"size": 1}))
    runs_of(cluster, "create")
    cluster.settle()

    def second(manager):
        @kopf.on.resume(THINGS)
        def resume(name, namespace, **_):
            patch(f"{name}-resumed", namespace, tier="web")

        @kopf.timer(THINGS, interval=3600)
        def tick(name, namespace, **_):
            try:
                patch(f"{name}-timed", namespace, mode="new")
            except kubernetes.client.ApiException:
                raise kopf.TemporaryError("The create handler has not run", delay=0.1) from None

        @kopf.on.update(THINGS)
        def update(name, namespace, **_):
            patch(f"{name}-resumed", namespace, size="2")

        register(manager, handlers)

    releases.deploy("2", second)
    runs_of(cluster, "resume")
    runs_of(cluster, "tick")
    client.patch(thing, {"spec": {"size": 2}})
    client.create(Thing.new("new"))
    runs_of(cluster, "update")
    eventually(lambda: "mode" in client.get(ConfigMap, "new-timed")["data"])
    assert releases.wrote() == [
        "1 ConfigMap changed in data.mode",
        "1 ConfigMap changed in data.tier",
        "1 Thing changed in metadata.finalizers",  # kopf adds one for the sake of a timer.
    ]


ROLE = """
- kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: settings, namespace: "{{ ansible_operator_meta.namespace }}"}
      data: {tier: web}
- kubernetes.core.k8s:
    state: absent
    kind: ConfigMap
    name: legacy
    namespace: "{{ ansible_operator_meta.namespace }}"
"""


def test_a_new_roles_changes_are_reported(releases, cluster, client, tmp_path, monkeypatch):
    """The first revision has no controller, since each playbook takes seconds."""
    monkeypatch.setenv("ANSIBLE_GATHERING", "explicit")
    tasks = tmp_path / "roles/probe/tasks/main.yml"
    tasks.parent.mkdir(parents=True)
    tasks.write_text(ROLE)
    (tmp_path / "watches.yaml").write_text(ansible.entry("watchDependentResources: false"))
    cluster.apply(ansible.CRD)
    client.create(ansible.Probe.new("a"))
    for name in ("settings", "legacy"):
        client.create(ConfigMap.new(name, data={"first": "1"}))
    releases.deploy("1", lambda manager: None)
    releases.deploy("2", watches(tmp_path / "watches.yaml"))
    wait_for_runs(cluster, 1)
    deleted, changed = releases.wrote()
    assert deleted == "1 ConfigMap was deleted"
    assert changed.startswith("1 ConfigMap changed in data.tier")
    assert releases.latest()["previous_revision"] == "1"
