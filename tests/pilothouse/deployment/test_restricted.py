"""`cluster.run(restricted=True)` runs an operator under the role that `manifests` gives it."""

from pilothouse import Forbidden, Kind

ConfigMap, Secret = Kind("v1", "ConfigMap"), Kind("v1", "Secret")


def may_list_secrets(cluster, namespaces, *, also_allowed_in=None):
    """In the test's own namespace, and in kube-public."""
    answers = {}

    async def reconcile(request, client):
        for namespace in (cluster.namespace, "kube-public"):
            try:
                await client.list(Secret, namespace)
            except Forbidden:
                answers[namespace] = False
            else:
                answers[namespace] = True

    def setup(manager):
        manager.add_controller("asker", reconcile, kind=ConfigMap, labels="asks")
        manager.allow(Secret, "list")
        if also_allowed_in:
            manager.allow(Secret, "list", namespace=also_allowed_in)

    cluster.client.apply(ConfigMap.new("question", labels={"asks": ""}))
    cluster.run(setup, restricted=True, namespaces=namespaces)
    cluster.settle()
    cluster.stop()
    return answers[cluster.namespace], answers["kube-public"]


def test_given_namespaces_narrow_the_role(cluster):
    assert may_list_secrets(cluster, [cluster.namespace]) == (True, False)


def test_a_run_keeps_nothing_that_an_earlier_one_was_granted(cluster):
    own = [cluster.namespace]
    assert may_list_secrets(cluster, None) == (True, True)
    assert may_list_secrets(cluster, own) == (True, False)
    assert may_list_secrets(cluster, own, also_allowed_in="kube-public") == (True, True)
    assert may_list_secrets(cluster, own) == (True, False)
