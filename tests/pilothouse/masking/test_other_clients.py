"""A Secret is masked whichever library has read it."""

import asyncio
import base64
from contextlib import closing

import kr8s
import kubernetes
import kubernetes_asyncio
import pykube
import pytest

from tests.support.masking import forget_secrets
from tests.support.things import Secret, Thing, wait_for_runs

VALUE = "swordfish"  # A common word is masked only if the read was seen inside the run.


def official(kubeconfig, namespace):
    api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config(kubeconfig))
    return api.list_namespaced_secret(namespace).items[0].data


def official_watch(kubeconfig, namespace):
    api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config(kubeconfig))
    watch = kubernetes.watch.Watch()
    with closing(
        watch.stream(api.list_namespaced_secret, namespace, resource_version="0")
    ) as events:
        return next(events)["object"].data


def asynchronous(kubeconfig, namespace):
    async def read():
        async with await kubernetes_asyncio.config.new_client_from_config(kubeconfig) as client:
            api = kubernetes_asyncio.client.CoreV1Api(client)
            return (await api.read_namespaced_secret("db", namespace)).data

    return asyncio.run(read())


def through_pykube(kubeconfig, namespace):
    api = pykube.HTTPClient(pykube.KubeConfig.from_file(kubeconfig))
    return pykube.Secret.objects(api, namespace).get_by_name("db").obj["data"]


def through_kr8s(kubeconfig, namespace):
    api = kr8s.api(kubeconfig=kubeconfig)
    return kr8s.objects.Secret.get("db", namespace, api=api).raw["data"]


@pytest.mark.parametrize(
    "read", [official, official_watch, asynchronous, through_pykube, through_kr8s]
)
def test_a_secret_that_another_client_reads_is_masked(cluster, client, control_plane, read):
    def reconcile(request, client):
        data = read(str(control_plane.kubeconfig), request.namespace)
        raise ValueError(f"no login with {base64.b64decode(data['word']).decode()}")

    client.create(Secret.new("db", stringData={"word": VALUE}))
    client.create(Thing.new("a"))
    forget_secrets()
    cluster.run(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    wait_for_runs(cluster, 1)

    assert cluster.reconciles[0]["error"] == "ValueError: no login with ***"


def test_a_secret_that_another_client_fails_to_write_is_masked(cluster, client, control_plane):
    def reconcile(request, client):
        connection = kubernetes.config.new_client_from_config(str(control_plane.kubeconfig))
        secret = Secret.new("Not a name", stringData={"word": VALUE})
        try:
            kubernetes.client.CoreV1Api(connection).create_namespaced_secret("default", secret)
        except kubernetes.client.ApiException:
            raise ValueError(f"could not store {VALUE}") from None

    client.create(Thing.new("a"))
    cluster.run(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    wait_for_runs(cluster, 1)

    assert cluster.reconciles[0]["error"] == "ValueError: could not store ***"
