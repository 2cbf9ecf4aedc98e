"""No write reaches the cluster. The `plan` fixture checks the audit log after each test."""

from pilothouse import Kind
from pilothouse.local.programs import program
from tests.support.things import ConfigMap, Thing

from .conftest import is_dry_run
from .helpers import Deployment, contents, planned

Pod = Kind("v1", "Pod")
KINDS = [Thing, ConfigMap, Deployment, Pod, Kind("v1", "Event"), Kind("v1", "ServiceAccount")]
POD_SPEC = {"containers": [{"name": "app", "image": "app:1"}]}


def test_every_write_of_the_client_is_a_dry_run(plan, cluster, client):
    client.add_finalizer(client.create(Thing.new("a")), "example.com/old")
    for name in ("patch", "update", "delete", "raw", "options", "json", "query", "late", "thread"):
        client.create(ConfigMap.new(name))
    client.create(ConfigMap.new("one-of-many", labels={"many": "yes"}))
    client.create(Pod.new("evicted", spec=POD_SPEC))
    selector, template = {"matchLabels": {"a": "b"}}, {"metadata": {"labels": {"a": "b"}}}
    spec = {"selector": selector, "template": template | {"spec": POD_SPEC}}
    client.create(Deployment.new("scaled", spec=spec))
    before = contents(client, KINDS, cluster.namespace)
    operator = plan.write(
        """
        import atexit, contextlib, threading
        from pathlib import Path

        KUBECONFIG, NS = Path("kubeconfig").read_text(), os.environ["NAMESPACE"]
        DATA = {"data": {"a": "b"}}

        def write_as_second_client(name):
            with BlockingClient.from_kubeconfig(KUBECONFIG) as other:
                other.create(ConfigMap.new(name, NS))

        write_as_second_client("at-import")

        @contextlib.asynccontextmanager
        async def lifespan(client):
            assert client.dry_run
            await client.create(ConfigMap.new("in-lifespan", NS))
            yield
            await client.create(ConfigMap.new("after-lifespan", NS))

        async def reconcile(request, client):
            assert request.dry_run
            thing, maps = await client.get(Thing, "a", NS), f"/api/v1/namespaces/{NS}/configmaps"
            await client.get(ConfigMap, "in-lifespan", NS)
            await client.create(ConfigMap.new("create", NS), owner=thing)
            await client.apply(ConfigMap.new("apply", NS), owner=thing)
            await client.patch(await client.get(ConfigMap, "patch", NS), DATA)
            await client.update(await client.get(ConfigMap, "update", NS) | DATA)
            await client.delete(await client.get(ConfigMap, "delete", NS))
            await client.add_finalizer(thing, "example.com/new")
            await client.remove_finalizer(thing, "example.com/old")
            await client.set_condition(thing, "Ready", True, "Done")
            for _ in range(2):
                await client.event(thing, "Seen", "It was seen")

            await client.request("POST", maps, ConfigMap.new("posted"))
            await client.request("DELETE", f"{maps}/raw")
            await client.request("DELETE", f"{maps}/options?dryRun=All", {"dryRun": []})
            await client.request("DELETE", f"{maps}?labelSelector=many%3Dyes")
            await client.request("PATCH", f"{maps}/query?dryRun=", DATA)
            add = {"op": "add", "path": "/data", "value": {"a": "b"}}
            await client.request("PATCH", f"{maps}/json", [add])
            scale = f"/apis/apps/v1/namespaces/{NS}/deployments/scaled/scale"
            await client.request("PATCH", scale, {"spec": {"replicas": 3}})
            eviction = Kind("policy/v1", "Eviction").new("evicted", NS)
            await client.request("POST", f"/api/v1/namespaces/{NS}/pods/evicted/eviction", eviction)
            review = {"spec": {"resourceAttributes": {"verb": "get"}}}
            path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
            assert (await client.request("POST", path, review))["status"]["allowed"]

            async with Client.from_kubeconfig(KUBECONFIG) as other:
                await other.create(ConfigMap.new("second-cluster", NS))
            thread = threading.Thread(target=write_as_second_client, args=["in-thread"])
            thread.start()
            await asyncio.to_thread(thread.join)

            async def outlive_the_plan():
                try:
                    await asyncio.Event().wait()
                finally:
                    await asyncio.to_thread(write_as_second_client, "leftover")

            tasks.append(asyncio.create_task(outlive_the_plan()))

        tasks, register = [], setup

        def setup(manager):
            register(manager)
            manager.add_lifespan(lifespan)
        """
    )

    result = plan.as_json(operator, env={"NAMESPACE": cluster.namespace})

    assert (result["status"], result["failures"]) == (3, [])
    assert contents(client, KINDS, cluster.namespace) == before
    created = [
        "at-import",
        "in-lifespan",
        "create",
        "apply",
        "posted",
        "second-cluster",
        "in-thread",
    ]
    assert {(verb, name, path) for verb, _, _, name, path in planned(result["changes"])} == {
        *(("create", name, "") for name in created),
        *(("change", name, "data.a") for name in ("patch", "update", "query", "json")),
        *(("delete", name, "") for name in ("delete", "raw", "options", "one-of-many", "evicted")),
        ("change", "scaled", "spec.replicas"),
        ("change", "a", "metadata.finalizers[0]"),
    }
    writes = plan.writes()
    assert all(map(is_dry_run, writes))
    named = {each["objectRef"].get("name") for each in writes}
    assert {*created, "after-lifespan", "leftover"} <= named
    assert "events" in {each["objectRef"]["resource"] for each in writes}


def test_what_has_no_dry_run_is_refused_and_fails_the_plan_even_if_caught(plan, cluster, client):
    client.create(Thing.new("a"))
    client.create(Pod.new("pod", spec=POD_SPEC))
    client.create(Kind("v1", "ServiceAccount").new("account"))
    before = contents(client, KINDS, cluster.namespace)
    operator = plan.write(
        """
        import contextlib, subprocess, sys, urllib.request
        import aiohttp, kubernetes, kubernetes.stream, requests

        kubernetes.config.load_kube_config("kubeconfig")
        api = kubernetes.client.CoreV1Api()
        SERVER = api.api_client.configuration.host

        async def reconcile(request, client):
            ns = request.namespace
            base = f"/api/v1/namespaces/{ns}"
            assert api.read_namespaced_pod("pod", ns).metadata.name == "pod"
            for method, path in [
                ("POST", f"{base}/serviceaccounts/account/token"),
                ("POST", f"{base}/bindings"),
                ("GET", f"{base}/pods/pod/proxy/reset"),
                ("PUT", "/debug/flags/v"),
            ]:
                with contextlib.suppress(Exception):
                    await client.request(method, path, {})
            for send in [
                lambda: api.create_namespaced_config_map(ns, {"metadata": {"name": "official"}}),
                lambda: requests.patch(f"{SERVER}{base}/configmaps/requests"),
                lambda: urllib.request.urlopen(f"{SERVER}{base}/configmaps/urllib", b"{}"),
                lambda: kubernetes.stream.stream(api.connect_get_namespaced_pod_exec, "pod", ns),
            ]:
                with contextlib.suppress(Exception):
                    send()
            async with aiohttp.ClientSession() as session:
                with contextlib.suppress(Exception):
                    await session.delete(f"{SERVER}{base}/configmaps/aiohttp")
            kubectl = [os.environ["KUBECTL"], "config", "view", "--minify"]
            print(subprocess.run(kubectl, capture_output=True, text=True).stdout)
        """
    )
    env = {"KUBECTL": program("kubectl"), "KUBECONFIG": plan.kubeconfig}

    command = plan.run(operator, env=env)

    assert command.status == 1
    base = f"/api/v1/namespaces/{cluster.namespace}"
    for refused in [
        f"POST {base}/serviceaccounts/account/token, because it has no dry run",
        f"POST {base}/bindings, because Kubernetes does not store this kind itself",
        f"connect to {base}/pods/pod/proxy/reset",
        "PUT /debug/flags/v as a dry run",
        f"POST {base}/configmaps as a dry run, because it does not come from Pilothouse's client",
        f"PATCH {base}/configmaps/requests",
        f"POST {base}/configmaps/urllib",
        f"GET {base}/pods/pod/exec",
        f"DELETE {base}/configmaps/aiohttp",
    ]:
        assert refused in command.stdout
    assert "server: https://no-cluster.invalid" in command.stderr
    assert plan.writes() == []
    assert contents(client, KINDS, cluster.namespace) == before
