"""A kubeconfig's `oidc` auth provider, against an issuer whose refresh tokens work once."""

import asyncio
import base64
import json
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qsl

import jwt
import kubernetes
import pytest
import yaml
from cryptography import x509

from pilothouse import ClusterUnreachable
from pilothouse.kube.config import ClusterConfig, kubeconfig_of
from pilothouse.kube.credentials import CredentialSource
from pilothouse.kube.oidc import user_for_copy
from pilothouse.local.programs import program
from pilothouse.webhook.issuing import issue, new_authority

KUBECONFIG = """\
# My clusters, café included.
current-context: here
contexts: [{{name: here, context: {{cluster: c, user: ann, namespace: "n"}}}}]
clusters: [{{name: c, cluster: {{server: "https://127.0.0.1:1"}}}}]
users:
- name: other
  user: {{token: "1e3", username: "y"}}
- name: ann
  user:
    auth-provider:
      name: oidc
      config:
        idp-issuer-url: {issuer.url}
        idp-certificate-authority-data: {issuer.ca}
        client-id: kubernetes
        id-token: {id_token}
        refresh-token: refresh-0  # it rotates
"""


def id_token(lifetime, number=0):
    return jwt.encode({"exp": int(time.time() + lifetime), "jti": str(number)}, "k" * 32)


EXPIRED = id_token(-60)


class Issuer(HTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), self._Handler)
        authority = new_authority("issuer")
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        leaf = issue("leaf", names, authority=authority.certificate + authority.key)
        (folder / "issuer.pem").write_bytes(leaf.certificate + leaf.key)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "issuer.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ca = base64.b64encode(authority.certificate).decode()
        self.issued, self.lifetime = [], 3600

    class _Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, token_endpoint=f"{self.server.url}/token")

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            issued = self.server.issued
            if form.get("client_id") != "kubernetes":
                self.answer(401, error="invalid_client")
            elif form["refresh_token"] != f"refresh-{len(issued)}":
                self.answer(400, error="invalid_grant", error_description=form["refresh_token"])
            else:
                issued.append(id_token(self.server.lifetime, len(issued) + 1))
                self.answer(
                    200,
                    access_token="a",
                    id_token=issued[-1],
                    refresh_token=f"refresh-{len(issued)}",
                )

        def answer(self, status, **body):
            content = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)


@pytest.fixture
def issuer(tmp_path):
    with Issuer(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def file(tmp_path, issuer):
    (tmp_path / "config").write_text(KUBECONFIG.format(issuer=issuer, id_token=EXPIRED), "utf-8")
    return tmp_path / "config"


def source_of(file):
    return CredentialSource(ClusterConfig.load(file))


def token(source):
    return asyncio.run(source.get()).authorization.removeprefix("Bearer ")


def kubectl(file, *words):
    command = [program("kubectl"), f"--kubeconfig={file}", f"--cache-dir={file.parent}", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def test_only_the_tokens_change_in_the_file_that_defines_the_user(
    issuer, file, tmp_path, monkeypatch
):
    before = file.read_text("utf-8")
    file.chmod(0o640)
    (first := tmp_path / "first").write_text("current-context: here\n")
    (link := tmp_path / "link").symlink_to(file)
    (last := tmp_path / "last").write_text(before, "utf-8")
    monkeypatch.setenv("KUBECONFIG", f"{first}:{link}:{last}")

    assert [token(source_of(None))] == issuer.issued

    after = before.replace(EXPIRED, issuer.issued[0]).replace("refresh-0", "refresh-1")
    assert [each.read_text("utf-8") for each in (file, last)] == [after, before]
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)
    assert not list(tmp_path.glob("*.lock"))


@pytest.mark.integration
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_must_be_written_afresh_means_the_same_to_kubectl(issuer, file, encoding):
    file.write_text(file.read_text("utf-8").replace(f"id-token: {EXPIRED}", ""), encoding)
    wanted = json.loads(kubectl(file, "config", "view", "--raw", "-o=json"))

    tokens = {"id-token": token(source_of(file)), "refresh-token": "refresh-1"}

    wanted["users"][0]["user"]["auth-provider"]["config"] |= tokens
    assert json.loads(kubectl(file, "config", "view", "--raw", "-o=json")) == wanted


@pytest.mark.integration
def test_kubectl_and_the_manager_take_turns_to_refresh(issuer, file):
    issuer.lifetime = 0
    source = source_of(file)
    token(source)
    kubectl(file, "get", "--raw=/version")  # it refreshes, and then finds no API server
    assert len(issuer.issued) > 1
    assert token(source) == issuer.issued[-1]


def test_managers_that_share_a_file_refresh_once(issuer, file):
    with ThreadPoolExecutor() as pool:
        tokens = set(pool.map(token, [source_of(file) for _ in range(4)]))
    assert list(tokens) == issuer.issued


def test_tokens_that_cannot_be_saved_are_kept_in_memory(issuer, file, monkeypatch, caplog):
    monkeypatch.setattr("pilothouse.kube.saved_user.LOCK_WAIT", 0)
    file.with_suffix(".lock").touch()
    issuer.lifetime, before, source = 0, file.read_bytes(), source_of(file)
    assert [token(source), token(source)] == issuer.issued
    assert (file.read_bytes(), file.with_suffix(".lock").exists()) == (before, True)
    assert "Cannot save the refreshed oidc tokens" in caplog.text


def test_a_user_who_has_moved_to_another_client_is_left_alone(issuer, file):
    source = source_of(file)
    file.write_bytes(moved := file.read_bytes().replace(b"id: kubernetes", b"id: another"))
    assert [token(source)] == issuer.issued
    assert file.read_bytes() == moved


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b"refresh-0", b"refresh-spent", r"\(400 invalid_grant\). Sign in again$"),
        (b"refresh-token:", b"unused:", "no valid id-token, and no refresh-token"),
        (b"idp-certificate-authority-data:", b"unused:", "certificate verify failed"),
    ],
)
def test_a_refresh_that_fails_says_why(issuer, file, old, new, said):
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(ClusterUnreachable, match=said):
        token(source_of(file))
    assert not issuer.issued


@pytest.mark.integration
def test_the_official_client_refreshes_the_users_file_and_not_its_copy(issuer, file, tmp_path):
    config = ClusterConfig.load(file)
    copy = kubeconfig_of("copy", config.cluster, user_for_copy(config))
    (tmp_path / "copy").write_text(yaml.safe_dump(copy))
    theirs = kubernetes.client.Configuration()

    kubernetes.config.load_kube_config(str(tmp_path / "copy"), client_configuration=theirs)

    assert list(theirs.api_key.values()) == [f"Bearer {issuer.issued[0]}"]
    assert [token(CredentialSource(config))] == issuer.issued
