"""A plan lists what a real run then writes."""

import runpy
from importlib import import_module

import pytest

from pilothouse import Kind
from pilothouse.cli.loader import load_manager
from pilothouse.testing import eventually
from tests.support.command import EXAMPLES
from tests.support.things import ConfigMap, Secret, Thing

from .helpers import Deployment, Service, changes_between, contents, planned

Namespace = Kind("v1", "Namespace")
CHILDREN = [
    ConfigMap,
    Deployment,
    Secret,
    Service,
    Kind("batch/v1", "Job"),
    Kind("apps/v1", "StatefulSet"),
]


def edit(client, kind, name, namespace=None, **patch):
    client.patch(client.get(kind, name, namespace), patch)


def change_widgets(client, kinds):
    edit(client, kinds["Widget"], "large", spec={"size": 9})
    client.delete(client.get(ConfigMap, "small"))


def change_shared_kind(client, kinds):
    edit(client, kinds["MyKind"], "storefront", spec={"image": "app:2", "port": 9001})
    client.delete(client.get(Service, "checkout"))


def change_gardens(client, kinds):
    components = [{"name": "etcd", "replicas": 1}, {"name": "dashboard", "replicas": 1}]
    edit(client, kinds["Garden"], "production", spec={"components": components})


def change_routines(client, kinds):
    (tidy,) = client.list(kinds["Routine"])
    client.create(kinds["Routine"].new("second", spec=tidy["spec"]))


def change_databases(client, kinds):
    spec = {"settings": {"work_mem": "8MB"}, "endpoints": [{"name": "internal"}]}
    edit(client, kinds["Database"], "orders", spec=spec)


def change_endpoints(client, kinds):
    edit(client, kinds["RemoteEndpoint"], "web-east", spec={"address": "192.0.2.11"})


# What people do while no manager runs, so that the next start has work to do.
CHANGES = {
    "widget": change_widgets,
    "shared_kind": change_shared_kind,
    "garden": change_gardens,
    "database": change_databases,
    "routine": change_routines,
    "remote_endpoint": change_endpoints,
}


def test_no_example_is_left_out():
    natives = [path.parent.name for path in EXAMPLES.glob("*/main.py")]
    assert set(natives) - {"broken", "kubeadm_config"} == set(CHANGES)


@pytest.mark.parametrize("example", CHANGES)
def test_the_plan_of_an_example_is_what_it_then_writes(plan, cluster, client, example):
    folder, setup = EXAMPLES / example, import_module(f"examples.{example}.main").setup
    namespaces = ["garden" if example == "garden" else cluster.namespace]
    if (folder / "crd.yaml").exists():
        cluster.apply(folder / "crd.yaml")
    cluster.run(setup, name="shop", namespaces=namespaces)
    kinds = {obj["kind"]: Kind.of(obj) for obj in cluster.apply(folder / "samples.yaml")}
    cluster.settle()
    cluster.stop()
    CHANGES[example](client, kinds)
    watched = {*kinds.values(), *CHILDREN} - {Namespace}
    before = contents(client, watched, namespaces[0])

    result = plan.as_json(folder / "main.py", "--name=shop", scope=["-n", *namespaces])
    assert contents(client, watched, namespaces[0]) == before
    cluster.run(setup, name="shop", namespaces=namespaces)
    cluster.settle()

    written = changes_between(before, contents(client, watched, namespaces[0]))
    of_status = {each for each in written if each[-1].startswith("status")}
    assert result["failures"] == []
    assert planned(result["changes"]) == written - of_status
    assert result["status"] == (3 if written - of_status else 0)
    # A status may have a time in it, or follow from what another controller then writes.
    with_new_status = {each[:4] for each in planned(result["status_changes"])}
    assert with_new_status == {each[:4] for each in of_status} != set()


def test_the_plan_of_the_bad_release_of_sites_is_what_it_then_writes(plan, cluster, client):
    cluster.apply(EXAMPLES / "sites")
    cluster.run(import_module("examples.sites.v1").setup, name="sites")
    cluster.settle()
    cluster.stop()
    before = contents(client, CHILDREN, cluster.namespace)

    result = plan.as_json(EXAMPLES / "sites" / "v2.py")
    cluster.run(import_module("examples.sites.v2").setup, name="sites")
    cluster.settle()

    written = changes_between(before, contents(client, CHILDREN, cluster.namespace))
    assert (planned(result["changes"]), len(written)) == (written, 12)


def test_the_plan_of_the_broken_example_shows_its_failure_and_its_writes(plan, cluster, client):
    cluster.apply(EXAMPLES / "broken" / "crd.yaml", EXAMPLES / "broken" / "samples.yaml")

    result = plan.as_json(EXAMPLES / "broken" / "main.py")
    cluster.run(import_module("examples.broken.main").setup)
    eventually(lambda: len({run["controller"] for run in list(cluster.reconciles)}) == 4)
    cluster.stop()

    runs = {run["controller"]: run for run in reversed(cluster.reconciles)}.values()
    assert [(each["controller"], each["error"]) for each in result["failures"]] == [
        (run["controller"], run["error"]) for run in runs if run["error"]
    ]
    assert {(each["controller"], *each["paths"]) for each in result["status_changes"]} == {
        (run["controller"], *write["paths"]) for run in runs for write in run["writes"]
    }


CHORES = """
def reconcile(request, client):
    thing, ns = client.get(Thing, request.name, request.namespace), request.namespace
    token = Secret.new(request.name, ns, stringData={"token": os.urandom(8).hex()})
    data = {"checksum": checksum(client.get_or_create(token, owner=thing))}
    pages = [ConfigMap.new(name, ns, data=data) for name in thing["spec"]["pages"]]
    client.apply_all(pages, owner=thing, prune=[ConfigMap])

async def on_delete(thing, client):
    metadata = thing["metadata"]
    await client.create(ConfigMap.new(f"after-{metadata['name']}", metadata["namespace"]))

def setup(manager):
    manager.add_controller(
        "thing", reconcile, kind=Thing, owns=[ConfigMap, Secret], labels="managed", rate=100,
        ready_condition=True, on_delete=on_delete, plannable=True,
    )
"""


def test_the_plan_covers_pruning_generated_values_clean_ups_and_ready(plan, cluster, client):
    def create(name):
        client.create(Thing.new(name, labels={"managed": "yes"}, spec={"pages": [name]}))

    operator = plan.write(CHORES)
    for name in ("same", "edited", "deselected", "deleted"):
        create(name)
    cluster.run(runpy.run_path(operator)["setup"], name="shop")
    cluster.settle()
    cluster.stop()
    create("new")
    edit(client, Thing, "edited", spec={"pages": ["renamed"]})
    edit(client, Thing, "deselected", metadata={"labels": None})
    client.delete(client.get(Thing, "deleted"))

    result = plan.as_json(operator)

    assert result["failures"] == []
    assert {(c["verb"], c["kind"], c["name"]) for c in result["changes"]} == {
        *(("create", kind, "new") for kind in ("Secret", "ConfigMap")),
        *(("change", "Thing", name) for name in ("new", "deselected", "deleted")),
        *(("create", "ConfigMap", f"after-{name}") for name in ("deselected", "deleted")),
        ("create", "ConfigMap", "renamed"),
        ("delete", "ConfigMap", "edited"),
    }
    assert {each["name"] for each in result["status_changes"]} == {"new", "edited", "deselected"}


CHAINED_WRITES = """
async def reconcile(request, client):
    thing, ns = await client.get(Thing, request.name, request.namespace), request.namespace

    async def data_of(name, **options):
        return (await client.get(ConfigMap, name, ns, **options)).get("data")

    async def names(**options):
        found = await client.list(ConfigMap, ns, labels={"listed": "yes"}, **options)
        return [each["metadata"]["name"] for each in found]

    if "status" in thing:
        return
    new = await client.create(ConfigMap.new("new", ns, labels={"listed": "yes"}, data={"a": "1"}))
    await client.update(await client.patch(new, {"data": {"b": "2"}}))
    await client.delete(await client.get(ConfigMap, "old", ns))
    for live in (False, True):
        assert await data_of("new", live=live) == {"a": "1", "b": "2"}
        assert await names(live=live) == ["new", "twice"]
        try:
            await data_of("old", live=live)
        except NotFound:
            continue
        raise AssertionError("The deleted object can still be read")

    await client.delete(await client.create(ConfigMap.new("fleeting", ns)))
    await client.delete(await client.get(ConfigMap, "replaced", ns))
    await client.create(ConfigMap.new("replaced", ns, data={"a": "2"}))

    twice = await client.patch(await client.get(ConfigMap, "twice", ns), {"data": {"b": "2"}})
    await client.patch(twice, {"data": {"c": "3"}})
    assert await data_of("twice") == {"a": "1", "b": "2", "c": "3"}
    undone = await client.patch(await client.get(ConfigMap, "undone", ns), {"data": {"a": "2"}})
    await client.patch(undone, {"data": {"a": "1"}})

    await client.apply(ConfigMap.new("reapplied", ns, data={"b": "2"}))
    await client.apply(ConfigMap.new("reapplied", ns, data={"c": "3"}))
    await client.patch(await client.get(ConfigMap, "mixed", ns), {"data": {"a": "2", "b": "2"}})
    await client.apply(ConfigMap.new("mixed", ns, data={"a": "1", "c": "3"}))

    service = await client.create(Service.new("new", ns, spec={"ports": [{"port": 80}]}))
    await client.patch(service, {"metadata": {"labels": {"a": "b"}}})
    await client.delete(await client.get(Secret, "rotated", ns), propagation="Foreground")
    try:
        while True:
            await client.get(Secret, "rotated", ns)
            await asyncio.sleep(0.02)
    except NotFound:
        assert "data" in await client.create(Secret.new("rotated", ns, stringData={"a": "b"}))
    try:
        await client.patch(ConfigMap.new("optional", ns), {"data": {"a": "b"}})
    except NotFound:
        pass

    await client.create(Kind("v1", "Namespace").new(f"{ns}-inner"))
    await client.apply(ConfigMap.new("inside", f"{ns}-inner"))

    await client.add_finalizer(thing, "example.com/a")
    await client.set_condition(thing, "First", True, "Done")
    thing = await client.set_condition(thing, "Second", True, "Done")
    assert (len(thing["status"]["conditions"]), len(thing["metadata"]["finalizers"])) == (2, 1)
"""


def test_a_run_reads_its_dry_writes_back_and_the_plan_is_their_net_effect(plan, cluster, client):
    client.create(Thing.new("a"))
    for name in ("old", "twice", "replaced", "undone", "reapplied", "mixed"):
        labels = {"listed": "yes" if name in ("old", "twice") else "no"}
        client.create(ConfigMap.new(name, labels=labels, data={"a": "1"}))
    client.create(Secret.new("rotated"))
    operator, kinds = plan.write(CHAINED_WRITES), [Thing, Namespace, *CHILDREN]
    before = contents(client, kinds)

    result = plan.as_json(operator)
    assert result["failures"] == []
    (controller,) = load_manager([str(operator)], name="shop").registry.controllers
    cluster.run(lambda m: m.add_controller("thing", controller.reconcile, kind=Thing), name="shop")
    cluster.settle()

    written = changes_between(before, contents(client, kinds))
    assert planned(result["changes"] + result["status_changes"]) == written
    assert len(written) == 16
