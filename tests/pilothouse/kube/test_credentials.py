"""Credentials as users have them."""

import asyncio
import base64
import json
import os
import pty
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import yaml
from cryptography import x509

from pilothouse import ApiError, BlockingClient, Client, ClusterUnreachable, Kind
from pilothouse.client.blocking import connect
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.config import ClusterConfig, proxy_for
from pilothouse.kube.credentials import CredentialSource
from pilothouse.local.programs import program
from pilothouse.testing import eventually
from pilothouse.webhook.issuing import issue, new_authority
from tests.support.command import is_alive
from tests.support.things import Account, ConfigMap, Secret, Thing, do_nothing, outcomes


def kubeconfig(server, user, **context):
    return {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u", **context}}],
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": user}],
    }


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(content))
    return path


def who(client):
    review = client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"].rpartition(":")[2]


def who_is(config):
    with connect(config) as client:
        return who(client)


@pytest.fixture
def server(cluster):
    return cluster._config.cluster


@pytest.fixture
def plugin(tmp_path):
    """An exec plugin, which grants what `plugin.grant` last said and counts its runs."""
    script = tmp_path / "bin" / "plugin"
    script.parent.mkdir()
    script.write_text('#!/bin/sh\necho >> "$FOLDER/runs"\ncat "$FOLDER/$1"\n')
    script.chmod(0o755)
    version = "client.authentication.k8s.io/v1"

    class Plugin:
        env = [{"name": "FOLDER", "value": str(tmp_path)}]
        user = {
            "exec": {"apiVersion": version, "command": "bin/plugin", "args": ["grant"], "env": env}
        }

        def grant(self, **status):
            credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
            (tmp_path / "grant").write_text(json.dumps(credential))

        def runs(self):
            return len((tmp_path / "runs").read_text())

    return Plugin()


@pytest.mark.parametrize("how", ["inline", "files", "plugin"])
def test_a_client_certificate(control_plane, server, tmp_path, plugin, how):
    certificate, key = control_plane.client_certificate("carol")
    (tmp_path / "carol.crt").write_bytes(certificate)
    (tmp_path / "carol.key").write_bytes(key)
    plugin.grant(clientCertificateData=certificate.decode(), clientKeyData=key.decode())
    user = {
        "inline": {
            "client-certificate-data": base64.b64encode(certificate).decode(),
            "client-key-data": base64.b64encode(key).decode(),
        },
        "files": {"client-certificate": "carol.crt", "client-key": "carol.key"},
        "plugin": plugin.user,
    }[how]
    assert (
        who_is(ClusterConfig.load(save(tmp_path / "config", kubeconfig(server, user)))) == "carol"
    )


def test_a_plugin_runs_again_when_its_token_expires_and_not_before(
    cluster, server, tmp_path, plugin
):
    def grant(account, lifetime):
        expiry = (datetime.now(UTC) + lifetime).isoformat()
        plugin.grant(token=account.token(), expirationTimestamp=expiry)

    first, second = Account(cluster), Account(cluster)
    grant(first, timedelta(seconds=0.3))
    with connect(
        ClusterConfig.load(save(tmp_path / "config", kubeconfig(server, plugin.user)))
    ) as client:
        assert who(client) == first.name
        grant(second, timedelta(hours=1))
        eventually(lambda: who(client) == second.name)
        assert (who(client), plugin.runs()) == (second.name, 2)


def test_a_plugin_that_fails_or_is_missing_is_named(server, tmp_path, plugin, capfd):
    config = ClusterConfig.load(save(tmp_path / "config", kubeconfig(server, plugin.user)))
    with pytest.raises(ClusterUnreachable, match="plugin exited with 1") as failure:
        who_is(config)
    # What a plugin prints may hold credentials, and errors are stored.
    assert "No such file" in capfd.readouterr().err
    assert "No such file" not in str(failure.value)
    (tmp_path / "bin" / "plugin").unlink()
    with pytest.raises(ClusterUnreachable, match="plugin is not installed"):
        who_is(config)


def test_a_pods_token_is_read_again_when_refused_and_the_watches_stay(
    cluster, client, start, proxy, tmp_path, monkeypatch
):
    async def reconcile(request, client):
        await client.get(Thing, request.name, request.namespace, live=True)

    account = Account(cluster)
    account.grant("things", "get", "list", "watch")
    account.grant("configmaps", "list", "watch", group="")
    old, new = account.token(), account.token()
    (tmp_path / "token").write_text(old + "\n")
    (tmp_path / "namespace").write_text(cluster.namespace)
    (tmp_path / "ca.crt").write_bytes(
        base64.b64decode(cluster._config.cluster["certificate-authority-data"])
    )
    monkeypatch.setattr("pilothouse.kube.config.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster._config.server.rpartition(":")[2])
    config = ClusterConfig.load()
    assert (who_is(config), config.namespace) == (account.name, cluster.namespace)

    via = ClusterConfig(proxy.config.cluster, config.user)
    start(
        lambda m: m.add_controller("thing", reconcile, kind=Thing, owns=[ConfigMap]), via=via
    ).wait_running()
    watches = proxy.seen(r"(things|configmaps)\?watch=true")
    (tmp_path / "token").write_text(new)
    proxy.answer("things/a", 401, times=1)
    client.create(Thing.new("a"))

    assert eventually(lambda: outcomes(cluster)) == ["success"]
    assert (proxy.tokens[-1], proxy.seen(r"(things|configmaps)\?watch=true")) == (new, watches)


def test_refused_credentials_are_reported(server, start):
    running = start(
        lambda manager: manager.add_controller("thing", do_nothing, kind=Thing),
        via=ClusterConfig(server, {"token": "wrong"}),
    )
    running.wait_detail("Unauthorized")
    assert "refuses our credentials" in running.thread.snapshot()["cluster"]["detail"]


def test_several_files_merge_as_for_kubectl(cluster, server, tmp_path, monkeypatch):
    first, second = Account(cluster), Account(cluster)
    whole = kubeconfig(server, {"tokenFile": "token"}, namespace="chosen")
    paths = [
        save(tmp_path / "a" / "config", {"current-context": "here", "users": whole["users"]}),
        tmp_path / "absent",
        save(tmp_path / "empty", None),
        save(tmp_path / "b" / "config", {**whole, "current-context": "ignored"}),
    ]
    (tmp_path / "a" / "token").write_text(first.token())
    (tmp_path / "b" / "token").write_text(second.token())
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))

    config = ClusterConfig.load()
    assert (who_is(config), config.namespace) == (first.name, "chosen")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_works(cluster, tmp_path, encoding):
    text = cluster.kubeconfig.read_text().replace("\n", "\r\n")
    (tmp_path / "config").write_bytes(text.encode(encoding))
    assert who_is(ClusterConfig.load(tmp_path / "config")) == "admin"


LOCAL = {"server": "https://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("users:\n\t- token: SECRET", "line 2: indented with a tab"),
        ("token: 'SECRET", "not valid YAML"),
        ("just SECRET text", "not a map with clusters"),
        ("contexts: SECRET", "`contexts` must list entries"),
        (
            {**kubeconfig(LOCAL, {}), "current-context": ""},
            "no current-context; its contexts are: here",
        ),
        (kubeconfig(LOCAL, {}, cluster="typo"), "no cluster 'typo'; its clusters are: c"),
        (kubeconfig({"server": "127.0.0.1:1"}, {}), "server is not an http or https URL"),
        (kubeconfig(LOCAL, {"client-key": "gone.key"}), "client-key .*gone.key does not exist"),
        (kubeconfig({**LOCAL, "insecure-skip-tls-verify": "false"}, {}), "without quotes"),
        (kubeconfig(LOCAL, {"client-key-data": "“SECRET”"}), "its client-key-data is not base64"),
        (kubeconfig(LOCAL, {"client-key-data": "${SECRET_64}"}), "client-key-data is not base64"),
        (kubeconfig(LOCAL, {"as": "nobody"}), "impersonation"),
    ],
)
def test_a_bad_kubeconfig_is_refused_without_quoting_it(tmp_path, content, text):
    (tmp_path / "config").write_text(
        content if isinstance(content, str) else yaml.safe_dump(content)
    )
    with pytest.raises(StartupError, match=text) as refusal:
        ClusterConfig.load(tmp_path / "config")
    assert "SECRET" not in str(refusal.value)


class Tunnel(socketserver.StreamRequestHandler):
    """A CONNECT proxy that leads to this machine only."""

    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.server.targets.append(target)
        with socket.create_connection(("127.0.0.1", int(target.rpartition(":")[2]))) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: upstream, upstream: self.connection}
            while (ready := select.select(list(other), [], [], 30)[0]) and (
                data := ready[0].recv(65536)
            ):
                other[ready[0]].sendall(data)


@pytest.mark.parametrize("how", ["proxy-url", "HTTPS_PROXY"])
def test_a_proxy(cluster, server, monkeypatch, how):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        tunnel.targets, tunnel.daemon_threads = [], True
        threading.Thread(target=tunnel.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{tunnel.server_address[1]}"
        # A name that only the proxy can reach.
        behind = {
            **server,
            "server": server["server"].replace("127.0.0.1", "api.invalid"),
            "tls-server-name": "localhost",
        }
        if how == "proxy-url":
            behind[how] = url
        else:
            monkeypatch.setenv("HTTPS_PROXY", url)
        try:
            assert who_is(ClusterConfig(behind, cluster._config.user)) == "admin"
        finally:
            tunnel.shutdown()
    assert set(tunnel.targets) == {behind["server"].removeprefix("https://")}


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "127.0.0.1 localhost [::1]", "example.com"),
        ("*.example.com", "api.example.com a.b.example.com:6443", "example.com badexample.com"),
        (".example.com", "api.example.com", "example.com"),
        ("other.test , Example.COM", "example.com API.example.com", "badexample.com"),
        ("other.test,*", "example.com 192.0.2.1", ""),
        ("example.com:443", "example.com api.example.com:443", "example.com:6443"),
        ("*.example.com:6443", "api.example.com:6443", "api.example.com"),
        ("192.0.2.7/24,2001:db8::/32", "192.0.2.1 [2001:db8::1]", "198.51.100.1 example.com"),
        ("192.0.2.1:6443", "192.0.2.1:6443", "192.0.2.1 192.0.2.2:6443"),
        ("[2001:db8::1]:443,2001:db8:0::2", "[2001:db8::1] [2001:db8::2]:1", "[2001:db8::1]:1"),
        (":443,,a/b,example.*", "", "example.com 192.0.2.1"),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("https_proxy", "127.0.0.1:2")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    wanted = dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), "http://127.0.0.1:1")
    chosen = {host: proxy_for(ClusterConfig({"server": f"https://{host}"}, {})) for host in wanted}
    assert chosen == wanted


def test_a_run_reaches_a_second_cluster_through_a_kubeconfig_in_a_secret(cluster, client):
    async def reconcile(request, client):
        secret = await client.get(Secret, request.name, request.namespace)
        async with Client.from_kubeconfig(base64.b64decode(secret["data"]["kubeconfig"])) as other:
            await other.create(ConfigMap.new("from-afar", request.namespace))

    client.create(Secret.new("other", stringData={"kubeconfig": cluster.kubeconfig.read_text()}))
    cluster.run(lambda manager: manager.add_controller("secret", reconcile, kind=Secret))
    cluster.settle()
    assert (outcomes(cluster), bool(client.get(ConfigMap, "from-afar"))) == (["success"], True)


@pytest.mark.parametrize("key", ["exec", "auth-provider", "tokenFile", "client-key"])
def test_an_untrusted_kubeconfig_runs_nothing_and_reads_nothing(tmp_path, key):
    value = {"command": sys.executable} if key == "exec" else str(tmp_path / "file")
    with pytest.raises(ValueError, match=f"{key} would read a local file or run a program"):
        Client.from_kubeconfig(kubeconfig(LOCAL, {key: value}))


def test_a_trusted_kubeconfig_may_and_a_closed_client_stays_closed(cluster, server, tmp_path):
    account = Account(cluster)
    (tmp_path / "token").write_text(account.token())
    content = kubeconfig(server, {"tokenFile": str(tmp_path / "token")})
    with BlockingClient.from_kubeconfig(content, trusted=True) as other:
        assert who(other) == account.name
        with pytest.raises(ApiError, match="forbidden"):
            other.list(Kind("v1", "Node"))
    with pytest.raises(Exception, match="closed"):
        who(other)


def test_a_plugin_that_hangs_is_killed_with_its_children(server, tmp_path, plugin, monkeypatch):
    monkeypatch.setattr("pilothouse.kube.plugins.TIMEOUT", 2)
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    script = '#!/bin/sh\nsleep 600 &\necho $! > "$FOLDER/pid"\nwait\n'
    (tmp_path / "bin" / "plugin").write_text(script)
    config = ClusterConfig.load(save(tmp_path / "config", kubeconfig(server, plugin.user)))
    with pytest.raises(ClusterUnreachable, match="was killed"):
        asyncio.run(CredentialSource.of(config).get())
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        eventually(lambda: not is_alive(child))


ASK_TWICE = """
import asyncio, sys
from pilothouse.kube import plugins
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.credentials import CredentialSource

async def main(config):
    first, second = CredentialSource.of(config), CredentialSource.of(config)
    impatient = asyncio.create_task(first.get())
    await asyncio.sleep(0)
    impatient.cancel()
    print((await second.get()).authorization)

plugins.TIMEOUT = 0
asyncio.run(main(ClusterConfig.load(sys.argv[1])))
"""


@pytest.mark.integration
def test_a_plugin_prompts_once_on_the_terminal_and_waits_for_the_answer(tmp_path, plugin):
    (tmp_path / "bin" / "plugin").write_text(
        '#!/bin/sh\necho >> "$FOLDER/runs"\necho "Code?" >&2\nread code\n'
        'sed "s/CODE/$code/" "$FOLDER/$1"\n'
    )
    plugin.grant(token="CODE")
    file = save(tmp_path / "config", kubeconfig(LOCAL, plugin.user))
    keyboard, terminal = pty.openpty()
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ASK_TWICE, file], text=True, **pipes) as process:
        os.close(terminal)
        with os.fdopen(keyboard, "wb", buffering=0) as keys:
            assert select.select([process.stderr], [], [], 30)[0]
            assert process.stderr.readline() == "Code?\n"
            keys.write(b"1234\n")
            assert process.communicate(timeout=30) == ("Bearer 1234\n", "")
    assert plugin.runs() == 1


def test_a_plugin_that_must_prompt_is_not_run_without_a_terminal(tmp_path, plugin, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    user = {"exec": plugin.user["exec"] | {"interactiveMode": "Always"}}
    with pytest.raises(ClusterUnreachable, match="standard input is not a terminal"):
        who_is(ClusterConfig.load(save(tmp_path / "config", kubeconfig(LOCAL, user))))


def as_kubectl_sees_it(file):
    command = [program("kubectl"), f"--kubeconfig={file}", f"--cache-dir={file.parent}"]
    result = subprocess.run(
        [*command, "auth", "whoami", "-o=json"], capture_output=True, check=True
    )
    return json.loads(result.stdout)["status"]["userInfo"]["username"].rpartition(":")[2]


def authorization_of(user):
    config = ClusterConfig.parse(kubeconfig(LOCAL, user), trusted=True)
    return asyncio.run(CredentialSource(config).get()).authorization


def test_a_username_and_password_become_basic_authentication():
    assert authorization_of({"username": "me", "password": "pw"}) == "Basic bWU6cHc="


@pytest.mark.integration
def test_the_gcp_auth_provider_runs_its_command_and_needs_one(tmp_path):
    answer = {"credential": {"access_token": "fresh", "token_expiry": "2099-01-01T00:00:00Z"}}
    (tmp_path / "answer").write_text(json.dumps(answer))
    command = {"cmd-path": "cat", "cmd-args": str(tmp_path / "answer")}
    assert authorization_of({"auth-provider": {"name": "gcp", "config": command}}) == "Bearer fresh"
    with pytest.raises(ClusterUnreachable, match="the gcp auth provider has no cmd-path"):
        authorization_of({"auth-provider": {"name": "gcp"}})


@pytest.mark.parametrize("beside", ["tokenFile", "exec"])
def test_the_same_credential_wins_as_in_kubectl(cluster, server, tmp_path, plugin, beside):
    inline, other = Account(cluster), Account(cluster)
    (tmp_path / "token").write_text(other.token())
    plugin.grant(token=other.token())
    rival = {"tokenFile": "token", "exec": plugin.user["exec"] | {"interactiveMode": "Never"}}
    user = {"token": inline.token(), beside: rival[beside]}
    file = save(tmp_path / "config", kubeconfig(server, user))
    assert who_is(ClusterConfig.load(file)) == as_kubectl_sees_it(file)


def test_a_plugin_is_told_of_the_cluster_as_by_kubectl(cluster, server, tmp_path, plugin):
    script = '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" > "$FOLDER/info"\ncat "$FOLDER/$1"\n'
    (tmp_path / "bin" / "plugin").write_text(script)
    plugin.grant(token=Account(cluster).token())
    user = {"exec": plugin.user["exec"] | {"interactiveMode": "Never", "provideClusterInfo": True}}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    file = save(tmp_path / "config", kubeconfig(server | {"extensions": [extension]}, user))
    as_kubectl_sees_it(file)
    theirs = json.loads((tmp_path / "info").read_text())
    who_is(ClusterConfig.load(file))
    assert json.loads((tmp_path / "info").read_text()) == theirs


def test_a_ca_may_be_an_intermediate(tmp_path):
    def pair(pems):
        return pems.certificate + pems.key

    is_ca = x509.BasicConstraints(ca=True, path_length=None)
    middle = issue("middle", is_ca, authority=pair(new_authority("root")))
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    (tmp_path / "leaf.pem").write_bytes(pair(issue("leaf", names, authority=pair(middle))))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "leaf.pem")
    trusted = base64.b64encode(middle.certificate).decode()
    config = ClusterConfig(
        {"server": "https://localhost", "certificate-authority-data": trusted}, {}
    )
    trust = asyncio.run(CredentialSource(config).get()).tls

    inward, outward = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trust.wrap_bio(outward, inward, server_hostname="localhost")
    for side in (client, serving.wrap_bio(inward, outward, server_side=True)):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    assert client.getpeercert()["issuer"] == ((("commonName", "middle"),),)
