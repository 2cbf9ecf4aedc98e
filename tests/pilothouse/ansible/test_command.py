"""The example with two kinds, under `pilothouse run`."""

import pytest

from pilothouse.testing import eventually
from tests.support.command import EXAMPLES, Server

EXAMPLE = EXAMPLES / "two_kinds"
AMBROSIA, AGENT = "ambrosia-v1alpha1-controller", "acmeagent-v1alpha1-controller"


@pytest.mark.drill
@pytest.mark.timeout(400)
def test_pausing_one_kind_leaves_the_other_running(cluster, tmp_path):
    ambrosia, _ = cluster.apply(EXAMPLE / "crd.yaml", EXAMPLE / "samples.yaml")[2:]
    env = {"WATCH_NAMESPACE": cluster.namespace, "TMPDIR": tmp_path}
    options = {"kubeconfig": cluster.kubeconfig, "env": env}
    with Server(tmp_path / "home", "run", EXAMPLE / "watches.yaml", **options).serving() as server:

        def runs(controller, **filters):
            return server.results("reconciles/", controller=controller, **filters)

        eventually(lambda: runs(AMBROSIA) and runs(AGENT), timeout=90)
        (controller,) = (c for c in server.results("controllers/") if c["name"] == AMBROSIA)
        wish = {"controller": controller["id"], "reason": "Maintenance"}
        pause = server.request("POST", "pauses/", json=wish).json()
        eventually(lambda: server.results("pauses/")[0]["state"] == "paused", timeout=90)
        cluster.client.patch(ambrosia, {"spec": {"retentionDays": 400}})
        so_far = len(runs(AGENT))

        eventually(lambda: len(runs(AGENT)) > so_far, timeout=90)
        assert [trigger["type"] for trigger in runs(AGENT)[0]["triggers"]] == ["period"]
        assert runs(AMBROSIA, outcome="error") == []

        server.request("DELETE", f"pauses/{pause['id']}/")
        failed = eventually(lambda: runs(AMBROSIA, outcome="error"), timeout=90)[-1]
        assert failed["tasks"][-1]["message"] == "retentionDays may be at most 365"

    assert not list(tmp_path.glob("pilothouse-*"))
