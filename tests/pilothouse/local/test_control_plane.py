import os
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.local.control_plane import ControlPlane
from pilothouse.local.programs import program
from pilothouse.testing import eventually

pytestmark = pytest.mark.integration


def kubectl(plane, *arguments):
    options = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder}/kubectl"]
    return subprocess.run(
        [program("kubectl"), *options, *arguments], capture_output=True, text=True, timeout=60
    )


def test_etcd_has_no_port_and_the_api_server_only_a_loopback_one(control_plane):
    def listening(process):
        connections = psutil.Process(process.pid).net_connections("inet")
        return [c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN]

    assert listening(control_plane.etcd) == []
    assert listening(control_plane.api_server) == ["127.0.0.1"]
    assert control_plane.folder.stat().st_mode & 0o077 == 0


def test_a_service_accounts_token_signs_in_and_is_held_to_rbac(control_plane):
    kubectl(control_plane, "create", "serviceaccount", "powerless")
    token = kubectl(control_plane, "create", "token", "powerless").stdout
    refusal = kubectl(control_plane, f"--token={token}", "get", "secrets").stderr
    assert 'User "system:serviceaccount:default:powerless" cannot list' in refusal


def test_a_client_certificate_signs_in_as_its_user(control_plane, tmp_path):
    pair = tmp_path / "ada.pem"
    pair.write_bytes(b"".join(control_plane.client_certificate("ada")))
    options = (f"--client-certificate={pair}", f"--client-key={pair}")
    assert 'User "ada" cannot list' in kubectl(control_plane, *options, "get", "secrets").stderr


@pytest.mark.drill
def test_objects_address_and_credentials_survive_even_a_kill(tmp_path):
    folder = tmp_path / ("deep/" * 30)
    with ControlPlane(folder) as plane:
        kubeconfig = plane.kubeconfig.read_text()
        kubectl(plane, "create", "configmap", "kept")
        os.kill(plane.etcd.pid, signal.SIGKILL)
    with ControlPlane(folder) as plane:
        assert plane.kubeconfig.read_text() == kubeconfig
        assert kubectl(plane, "get", "configmap", "kept").returncode == 0


def test_a_port_that_has_been_taken_is_replaced(tmp_path):
    first = ControlPlane(tmp_path).url
    with socket.create_server(("127.0.0.1", urlsplit(first).port)):
        plane = ControlPlane(tmp_path)
    assert plane.url != first
    assert plane.url in plane.kubeconfig.read_text()


def test_an_etcd_that_cannot_start_is_blamed(tmp_path):
    (tmp_path / "etcd").write_text("not a folder")
    with pytest.raises(StartupError, match="etcd did not start"), ControlPlane(tmp_path):
        pass


@pytest.mark.drill
def test_the_api_server_can_be_taken_away_and_brought_back(tmp_path):
    with ControlPlane(tmp_path) as plane:
        kubectl(plane, "create", "namespace", "doomed")
        plane.stop_api_server()
        assert "refused" in kubectl(plane, "get", "namespaces").stderr
        plane.start_api_server()
        assert kubectl(plane, "delete", "namespace", "doomed", "--wait=false").returncode == 0
        eventually(
            lambda: "NotFound" in kubectl(plane, "get", "namespace", "doomed").stderr, timeout=90
        )


def test_a_second_wait_starts_no_second_controller_manager(control_plane):
    first = control_plane.controller_manager.pid
    control_plane.wait_ready()
    assert control_plane.controller_manager.pid == first
