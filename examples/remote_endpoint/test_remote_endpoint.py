from pathlib import Path

import pytest

from pilothouse import AlreadyExists, ApiError, Kind, set_controller_reference
from pilothouse.testing import eventually

from .api import BALANCER_LABEL, FINALIZER, LoadBalancer, RemoteEndpoint
from .main import setup

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def balancer(cluster):
    cluster.apply(HERE / "crd.yaml")
    cluster.run(setup, restricted=True)
    return cluster.client.create(new_balancer("web"))


def new_balancer(name):
    return LoadBalancer.new(name, spec={"upstream-clusters": ["east", "west"]})


def endpoint(name="a", balancer="web", spec=None, **fields):
    labels = None if balancer is None else {BALANCER_LABEL: balancer}
    spec = {"cluster": "east", "address": "192.0.2.1", "port": {"port": 80}, **(spec or {})}
    return RemoteEndpoint.new(name, labels=labels, spec=spec, **fields)


def refusal(cluster, obj):
    with pytest.raises(ApiError) as caught:
        cluster.client.create(obj)
    return caught.value


def listed(cluster, balancer="web"):
    cluster.settle()
    status = cluster.client.get(LoadBalancer, balancer)["status"]
    return [entry["name"] for entry in status["endpoints"]]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ([], [FINALIZER]),
        ([FINALIZER], [FINALIZER]),
        (["example.com/other"], ["example.com/other", FINALIZER]),
    ],
)
def test_the_finalizer_is_added_once(cluster, given, stored):
    created = cluster.client.create(endpoint(metadata={"finalizers": given}))
    assert created["metadata"]["finalizers"] == stored


def test_the_balancer_becomes_the_controlling_owner(cluster, balancer):
    (owner,) = cluster.client.create(endpoint())["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (balancer["metadata"]["uid"], True)


def test_an_endpoint_that_something_else_controls_is_refused(cluster):
    taken = endpoint(namespace=cluster.namespace)
    set_controller_reference(cluster.client.create(Kind("v1", "ConfigMap").new("other")), taken)

    error = refusal(cluster, taken)

    assert error.code == 403
    assert "is controlled by ConfigMap other" in error.message


@pytest.mark.parametrize("field", ["address", "node-address"])
def test_an_address_must_be_an_ip_address(cluster, field):
    for text in ["example.com", "192.0.2.256", "192.0.2.01", "192.0.2.0/24", "fe80::1%eth0"]:
        error = refusal(cluster, endpoint(spec={field: text}))
        assert f'spec.{field}: Invalid value: "{text}"' in error.message
    assert cluster.client.create(endpoint(spec={field: "2001:db8::1"}))


def test_only_the_node_address_may_be_empty(cluster):
    assert "spec.address" in refusal(cluster, endpoint(spec={"address": ""})).message
    assert cluster.client.create(endpoint(spec={"node-address": ""}))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "absent was not found"), ("", BALANCER_LABEL), (None, BALANCER_LABEL)],
)
def test_a_missing_balancer_is_logged_by_the_defaulter_and_refused_by_the_validator(
    cluster, caplog, name, cause
):
    error = refusal(cluster, endpoint(balancer=name))

    assert error.code == 404
    assert cause in error.message
    assert "a gets no owner" in caplog.text
    assert {each["path"]: each["allowed"] for each in cluster.admissions} == {
        "/mutate-epic-acnodal-io-v1-remoteendpoint": True,
        "/validate-epic-acnodal-io-v1-remoteendpoint": False,
    }


def test_a_balancer_in_another_namespace_does_not_count(cluster):
    assert refusal(cluster, endpoint(namespace="default")).code == 404


def test_the_cluster_must_be_upstream_of_the_balancer(cluster):
    error = refusal(cluster, endpoint(spec={"cluster": "north"}))
    assert 'Unsupported value: "north": supported values: "east", "west"' in error.message


def test_an_equal_spec_is_refused_naming_the_other_endpoint(cluster):
    cluster.client.create(endpoint("first"))

    for same in [{}, {"node-address": ""}, {"port": {"port": 80, "protocol": "TCP"}}]:
        error = refusal(cluster, endpoint("second", spec=same))
        assert "The endpoint first already has this spec" in error.message
    assert isinstance(refusal(cluster, endpoint("first")), AlreadyExists)


def test_another_port_or_another_balancer_is_no_duplicate(cluster):
    cluster.client.create(new_balancer("mail"))
    cluster.client.create(endpoint("a"))
    cluster.client.create(endpoint("b", spec={"port": {"port": 81}}))
    cluster.client.create(endpoint("c", balancer="mail"))

    assert listed(cluster, "web") == ["a", "b"]
    assert listed(cluster, "mail") == ["c"]


def test_faults_are_reported_one_at_a_time_in_order(cluster):
    faults = {"address": "x", "node-address": "y", "cluster": "north"}
    assert "spec.address" in refusal(cluster, endpoint("a", "absent", faults)).message
    del faults["address"]
    assert "spec.node-address" in refusal(cluster, endpoint("a", "absent", faults)).message
    del faults["node-address"]
    assert refusal(cluster, endpoint("a", "absent", faults)).code == 404

    # The new endpoint is also a duplicate, of one that was moved to that cluster by an update.
    cluster.client.patch(cluster.client.create(endpoint("moved")), {"spec": faults})
    assert "spec.cluster" in refusal(cluster, endpoint("a", "web", faults)).message


def test_neither_webhook_sees_an_update(cluster):
    created = cluster.client.create(endpoint())
    changes = {"metadata": {"finalizers": None}, "spec": {"address": "example.com"}}

    assert "finalizers" not in cluster.client.patch(created, changes)["metadata"]
    assert {each["operation"] for each in cluster.admissions} == {"CREATE"}


@pytest.mark.parametrize("kind", ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"])
def test_a_webhook_that_cannot_be_called_refuses(cluster, kind):
    (installed,) = cluster.client.list(Kind("admissionregistration.k8s.io/v1", kind))
    installed["webhooks"][0]["clientConfig"]["url"] += "-missing"
    cluster.client.update(installed)
    path = f"/apis/epic.acnodal.io/v1/namespaces/{cluster.namespace}/remoteendpoints?dryRun=All"

    def is_refused():
        try:
            cluster.client.request("POST", path, endpoint())
        except ApiError as error:
            return "failed calling webhook" in error.message

    eventually(is_refused)


def test_the_status_lists_the_endpoints(cluster):
    assert listed(cluster) == []

    cluster.apply(HERE / "samples.yaml")
    cluster.settle()

    assert cluster.client.get(LoadBalancer, "web")["status"]["endpoints"] == [
        {"name": "web-east", "address": "192.0.2.10", "port": 8080, "protocol": "TCP"},
        {"name": "web-west", "address": "2001:db8::10", "port": 8080, "protocol": "TCP"},
    ]
    assert cluster.findings == []
    cluster.assert_idempotent()


def test_a_deleted_endpoint_leaves_the_list_and_then_goes(cluster):
    created = cluster.client.create(endpoint())
    assert listed(cluster) == ["a"]
    cluster.reconciles.clear()

    cluster.client.delete(created)

    assert listed(cluster) == []
    assert cluster.client.list(RemoteEndpoint, cluster.namespace) == []
    written = [write["kind"] for run in cluster.reconciles for write in run["writes"]]
    assert written == ["LoadBalancer", "RemoteEndpoint"]


def test_an_endpoint_that_lost_its_label_leaves_the_list_and_can_be_deleted(cluster):
    created = cluster.client.create(endpoint())
    assert listed(cluster) == ["a"]

    cluster.client.patch(created, {"metadata": {"labels": None}})
    assert listed(cluster) == []

    cluster.client.delete(created)
    cluster.settle()
    assert cluster.client.list(RemoteEndpoint, cluster.namespace) == []


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_deleting_a_balancer_collects_its_endpoints(cluster, balancer, propagation):
    cluster.client.create(endpoint())

    cluster.client.delete(balancer, propagation=propagation)

    eventually(lambda: not cluster.client.list(RemoteEndpoint, cluster.namespace))
    eventually(lambda: not cluster.client.list(LoadBalancer, cluster.namespace))
