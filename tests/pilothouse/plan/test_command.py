import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
import yaml

from pilothouse import Kind
from pilothouse.cli.loader import load_manager
from pilothouse.cli.plan_output import as_text
from pilothouse.client.blocking import connect
from pilothouse.kube.config import kubeconfig_of
from pilothouse.plan.results import Plan, RunNote
from tests.support.command import EXAMPLES, PILOTHOUSE, closed_port
from tests.support.things import Account, ConfigMap, Secret, Thing

from .conftest import RBAC

SITES = """
NEW = bool(os.environ.get("NEW"))

async def reconcile(request, client):
    name, ns = request.name, request.namespace
    site = await client.get(Thing, name, ns)
    labels = {"app": name} | ({} if NEW else {"tier": "web"})
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
    await client.apply(Deployment.new(name, ns, spec=spec), owner=site)
    if NEW:
        for service in await client.list(Service, owner=site):
            await client.delete(service)
    elif name != "d":
        service = Service.new(f"legacy-{name}", ns, spec={"ports": [{"port": 80}]})
        await client.apply(service, owner=site)
    await client.patch_status(site, {"isNew": NEW})
"""


def run_for_real(cluster, operator, name):
    (controller,) = load_manager([str(operator)], name=name).registry.controllers
    cluster.run(lambda manager: manager.registry.controllers.append(controller), name=name)


@pytest.fixture
def sites(plan, cluster, client):
    """The file of an operator that has reconciled four objects, under the name `running`."""
    operator = plan.write(SITES)
    run_for_real(cluster, operator, "running")
    for name in "abcd":
        client.create(Thing.new(name))
    cluster.settle()
    return operator


def test_it_groups_the_changes_and_exits_with_3_or_0(plan, cluster, sites):
    ns = cluster.namespace
    changed = plan.run(sites, env={"NEW": "1"})
    assert (changed.status, changed.stdout.splitlines()) == (
        3,
        [
            "thing: 4 objects, 7 changes",
            "  4 Deployments would change   spec.template.metadata.labels.tier"
            "   (restarts their Pods)",
            f"  3 Services would be deleted  {ns}/legacy-a, {ns}/legacy-b, ...",
            "  Changes to the objects' own status, which do not count:",
            "    4 Things would change  status.isNew",
        ],
    )
    # Under the file's own name, the apply would have removed no label.
    assert "The plan uses --name running." in changed.stderr

    same = plan.run(sites, "--name=running")
    assert (same.status, same.output) == (0, "thing: 4 objects, no changes\n")


def test_a_terminal_shows_the_progress(plan, cluster, sites):
    ours, theirs = pty.openpty()
    command = PILOTHOUSE, "plan", sites, "--kubeconfig", plan.kubeconfig, "-n", cluster.namespace
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, timeout=90, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(1000):
            shown += chunk
    assert b"Listing objects" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_a_diff_has_values_but_none_of_a_secret_and_no_control_characters(plan, client):
    client.create(Thing.new("a", spec={"env": [{"name": "TOKEN", "value": "inline-hunter4"}]}))
    client.create(Secret.new("db", stringData={"password": "old-hunter2"}))
    client.create(ConfigMap.new("db", data={"size": "1", "url": "user old-hunter2"}))
    operator = plan.write(
        """
        async def reconcile(request, client):
            ns = request.namespace
            data = {"size": "2\\x1b[2J\\x9b", "url": "user new-hunter3"}
            await client.apply(ConfigMap.new("db", ns, data=data))
            await client.apply(Secret.new("db", ns, stringData={"password": "new-hunter3"}))
            source = {"secretKeyRef": {"name": "other", "key": "token"}}
            thing = await client.get(Thing, "a", ns)
            await client.patch(thing, {"spec": {"env": [{"name": "TOKEN", "valueFrom": source}]}})
            await client.apply(Secret.new("fresh", ns, stringData={"pin": "7"}))
        """
    )
    output = plan.run(operator, "--diff").output
    for line in [
        'data.size: "1" -> "2\\u001b[2J\\u009b"',
        'data.url: "user ***" -> "user ***"',
        "data.password: *** -> ***",
        "data.pin: ***",
        'spec.env[0].value: "***" -> (absent)',
    ]:
        assert f"      {line}\n" in output
    assert "hunter" not in output


def test_a_diff_masks_a_secret_whose_apply_would_change_nothing(plan, cluster, client):
    client.create(Thing.new("a"))
    operator = plan.write(
        """
        async def reconcile(request, client):
            ns = request.namespace
            thing = await client.get(Thing, "a", ns)
            await client.apply(Secret.new("db", ns, data={"pin": "aHVudGVyMi14eXo="}), owner=thing)
            if os.environ.get("COPIES"):
                await client.apply(ConfigMap.new("db", ns, data={"pin": "hunter2-xyz"}))

        def setup(manager):
            manager.add_controller("thing", reconcile, kind=Thing, owns=[Secret], plannable=True)
        """
    )
    run_for_real(cluster, operator, "shop")
    cluster.settle()
    cluster.stop()

    output = plan.run(operator, "--diff", env={"COPIES": "1"}).output
    assert 'data.pin: "***"\n' in output
    assert "hunter" not in output


def test_failures_refusals_and_requests_for_another_run_are_each_reported(plan, cluster, client):
    for name in ("caught", "raises", "requeues", "waits"):
        client.create(Thing.new(name))
    operator = plan.write(
        """
        async def reconcile(request, client):
            if request.name == "raises":
                raise KeyError("spec")
            if request.name == "waits":
                raise RetryError("the database", after=5)
            if request.name == "requeues":
                return Requeue(5, reason="the rollout")
            try:
                await client.create(Service.new("portless", request.namespace))
            except ApiError:
                pass
        """
    )
    result, ns = plan.as_json(operator), cluster.namespace

    assert (result["status"], result["changes"]) == (1, [])
    caught, raises = result["failures"]
    assert (caught["owner"], raises["owner"]) == (f"{ns}/caught", f"{ns}/raises")
    assert "The create of a Service was refused" in caught["error"]
    assert "spec.ports: Required value" in caught["error"]
    assert raises["error"] == "KeyError: 'spec'"
    assert [each["reason"] for each in result["unfinished"]] == ["the rollout", "the database"]


def test_only_plannable_controllers_run_and_the_others_are_named(plan, client):
    client.create(Thing.new("a"))
    operator = plan.write(
        """
        async def reconcile(request, client):
            pass

        async def pay(request, client):
            print("It has run")

        register = setup

        def setup(manager):
            register(manager)
            manager.add_controller("billing", pay, kind=Thing)
        """
    )
    others = EXAMPLES / "greeting" / "handlers.py", EXAMPLES / "two_kinds" / "watches.yaml"
    mixed = plan.run(operator, *others, "--json")
    reasons = [each["reason"] for each in json.loads(mixed.stdout)["skipped"]]
    assert (mixed.status, "It has run" in mixed.output) == (0, False)
    assert set(reasons) == {
        "It is not registered with plannable=True.",
        "Playbooks cannot be planned.",
        "kopf handlers cannot be planned.",
    }

    alone = plan.run(operator, "--controller=billing")
    assert (alone.status, alone.stderr) == (1, "error: No controller could be planned.\n")
    assert alone.stdout == "billing: skipped. It is not registered with plannable=True.\n"


def test_another_name_on_a_child_that_is_not_watched_is_an_error(plan, cluster, client):
    client.create(Thing.new("a"))
    with connect(cluster._config, "running/thing") as running:
        running.apply(Secret.new("a", labels={"old": "yes"}))
    operator = plan.write(
        """
        async def reconcile(request, client):
            await client.apply(Secret.new("a", request.namespace))
        """
    )
    command = plan.run(operator)
    assert (command.status, command.stdout) == (1, "")
    assert "written by the operator running, and not by shop" in command.stderr


def grant_everywhere(cluster, account, verbs):
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}
    subject = {"kind": "ServiceAccount", "name": account.name, "namespace": cluster.namespace}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": account.name}
    cluster.client.create(Kind(f"{RBAC}/v1", "ClusterRole").new(account.name, rules=[rule]))
    binding = Kind(f"{RBAC}/v1", "ClusterRoleBinding")
    cluster.client.create(binding.new(account.name, roleRef=role, subjects=[subject]))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("permission", "Cannot list Deployment (apps/v1): deployments.apps is forbidden"),
        ("crd", "Is its CustomResourceDefinition installed?"),
        ("cluster", "Cannot reach https://127.0.0.1:"),
        ("namespace", "The cluster has no namespace typo."),
        ("unreadable namespace", "The cluster has no namespace typo."),
        ("unknowable namespace", "cannot check that the namespace exists"),
        ("pattern", "No namespace matches typo-*"),
    ],
)
def test_what_keeps_a_plan_from_being_complete_is_an_error(plan, cluster, fault, message):
    source, config = "async def reconcile(request, client): pass\n", cluster._config
    if fault in ("permission", "unreadable namespace", "unknowable namespace"):
        account = Account(cluster)
        if fault != "permission":
            verbs = ["create"] if fault == "unreadable namespace" else ["list", "watch"]
            grant_everywhere(cluster, account, verbs)
        account.grant("things", "list", "watch")
        account.grant_rule({"apiGroups": [""], "resources": ["*"], "verbs": ["list", "watch"]})
        content = kubeconfig_of("a", config.cluster, account.config.user)
        plan.kubeconfig.write_text(yaml.safe_dump(content))
    if fault == "cluster":
        server = {"server": f"https://127.0.0.1:{closed_port()}"}
        plan.kubeconfig.write_text(yaml.safe_dump(kubeconfig_of("a", server, {"token": "a"})))
    if fault == "crd":
        source += 'Thing = Kind("missing.example.com/v1", "Thing")'
    scope = ["-n", "typo"] if "namespace" in fault else {"pattern": ["-n", "typo-*"]}.get(fault)

    command = plan.run(plan.write(source), scope=scope)

    assert (command.status, command.stdout) == (1, "")
    (line,) = command.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line


def test_failures_that_differ_only_in_the_objects_name_share_a_line():
    failures = [RunNote("site", f"shop/{n}", f'Service "{n}-db" is invalid') for n in "abc"]
    lines = as_text(Plan("", objects={"site": 3}, failures=failures)).splitlines()
    assert lines[2:] == ['    shop/a, shop/b and 1 more: Service "a-db" is invalid']
