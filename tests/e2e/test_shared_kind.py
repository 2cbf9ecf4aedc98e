"""Several controllers on one kind, on a cluster that is not the command's own."""

import json
from pathlib import Path

from pilothouse.testing import eventually
from tests.support.command import EXAMPLES, Server, closed_port

EXAMPLE = EXAMPLES / "shared_kind"
CONFIGURATIONS = ("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations")


def test_all_controllers_run_and_conflicts_point_at_each_registration(tmp_path, control_plane):
    address = f"127.0.0.1:{closed_port()}"
    server = Server(
        tmp_path,
        *("run", EXAMPLE / "main.py", "--name", "crowd", "--strict", "--namespace", "default"),
        *("--apply", EXAMPLE / "crd.yaml", "--apply", EXAMPLE / "samples.yaml"),
        *("--webhook-listen", address, "--webhook-url", f"https://{address}"),
        *("--log-format", "json"),
        kubeconfig=control_plane.kubeconfig,
    )
    with server.serving():
        server.kubectl("wait", "--for=condition=Ready", "mykind/storefront", "--timeout=50s")
        names = {"mykind-workload", "mykind-network", "mykind-summary"}
        eventually(lambda: {run["controller"] for run in server.results("reconciles/")} == names)
        eventually(lambda: [c["state"] for c in server.results("controllers/")] == ["running"] * 3)

        conflicts = {conflict["code"]: conflict for conflict in server.results("conflicts/")}
        assert set(conflicts) == {"duplicate-webhook", "shared-webhook-path"}
        claimants = conflicts["duplicate-webhook"]["claimants"]
        assert {Path(c["file"]).stem for c in claimants} == {"workload", "network", "summary"}
        with server.browser() as browser:
            page = browser.get(f"{server.url}/conflicts/").text
        for claimant in claimants:
            file = Path(claimant["file"])
            assert "add_defaulter" in file.read_text().splitlines()[claimant["line"] - 1]
            assert f"{file.name}:{claimant['line']}" in page

        assert "crowd" in server.kubectl(*CONFIGURATIONS).stdout
        server.kubectl("delete", "-f", EXAMPLE / "samples.yaml")
        assert server.stop() == 0
    assert "crowd" not in server.kubectl(*CONFIGURATIONS).stdout
    # With --log-format json, every line of output is JSON.
    messages = [json.loads(line)["message"] for line in server.output.splitlines()]
    assert any(message.startswith("Stopping once") for message in messages)
