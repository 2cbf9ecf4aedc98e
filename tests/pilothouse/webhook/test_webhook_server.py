"""The webhook port itself: odd requests, and certificates."""

import asyncio
import base64
import http.client
import json
import ssl
from contextlib import closing

import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.testing import eventually
from pilothouse.webhook.issuing import self_signed
from pilothouse.webhook.review import MAX_BYTES
from tests.support.things import Thing


async def default(request, client):
    if request.name == "slow":
        await asyncio.Future()
    request.object["spec"] = "defaulted"


def setup(manager):
    manager.add_defaulter(Thing, default, path="/hook", timeout=1)


def review(version="v1", **request):
    kind = {"group": Thing.group, "version": "v1", "kind": "Thing"}
    request = {"uid": "7", "kind": kind, "operation": "CREATE", "object": Thing.new("a"), **request}
    return json.dumps({"apiVersion": f"admission.k8s.io/{version}", "request": request})


def nested(depth):
    return review(object="HERE").replace('"HERE"', '{"a":' * depth + "1" + "}" * depth)


class Port:
    def __init__(self, start, **options):
        self.running = start(setup, install_webhooks=False, **options)
        port = self.running.thread.call(lambda runtime: runtime.webhook_port)
        self.address = port.url.removeprefix("https://")
        self.tls = ssl.create_default_context(cadata=port.certificates.ca_bundle.decode())

    def send(self, body, path="/hook", **headers):
        with closing(
            http.client.HTTPSConnection(self.address, context=self.tls, timeout=30)
        ) as https:
            https.request("POST", path, body, {"Content-Type": "application/json", **headers})
            response = https.getresponse()
            return response.status, response.read()

    def ask(self, body, **headers):
        status, answer = self.send(body, **headers)
        assert status == 200
        return json.loads(answer)

    def certificate(self):
        host, _, port = self.address.partition(":")
        return ssl.get_server_certificate((host, int(port))).encode()


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_the_answer_echoes_the_reviews_version_and_uid(start, version):
    answer = Port(start).ask(review(version))
    response = answer["response"]
    assert (answer["apiVersion"], answer["kind"]) == (
        f"admission.k8s.io/{version}",
        "AdmissionReview",
    )
    assert (response["uid"], response["allowed"], response["patchType"]) == ("7", True, "JSONPatch")
    patch = json.loads(base64.b64decode(response["patch"]))
    assert patch == [{"op": "add", "path": "/spec", "value": "defaulted"}]


def test_bad_requests_are_refused_with_their_cause_and_harm_nothing(start):
    port = Port(start)
    for body, headers, code, text in [
        ("", {}, 400, "request body is empty"),
        ("", {"Content-Length": str(MAX_BYTES)}, 413, "limit is 7340032 bytes"),
        (iter([b" " * MAX_BYTES]), {}, 413, "too large"),
        (review(), {"Content-Type": "text/plain"}, 400, "contentType=text/plain, expected"),
        ("{", {}, 400, "not JSON"),
        (b"\xff\xfe", {}, 400, "not JSON"),
        ("[]", {}, 400, "not an AdmissionReview"),
        (review("v2"), {}, 400, "apiVersion must be"),
        (review(operation="BREW"), {}, 400, 'unknown operation "BREW"'),
        (review(object=None), {}, 400, "no content to decode"),
        (review(operation="UPDATE"), {}, 400, "no content to decode"),
        (review(object=[]), {}, 400, "object is not a JSON object"),
        (review(object={"metadata": 3}), {}, 400, "metadata is not a JSON object"),
        (review(kind={"kind": 3}), {}, 400, "does not name a group, version and kind"),
        (review(userInfo="me"), {}, 400, "userInfo is not a JSON object"),
        (nested(251), {}, 400, "nested more than 250 levels"),
        (nested(500_000), {}, 400, "nested more than 250 levels"),
        (review(name="slow"), {}, 500, "no answer before the webhook's timeout"),
    ]:
        response = port.ask(body, **headers)["response"]
        assert (response["allowed"], response["status"]["code"]) == (False, code), text
        assert text in response["status"]["message"]
    assert port.send(review(), path="/other")[0] == 404
    assert port.ask(nested(250))["response"]["allowed"]


def test_a_kind_that_the_path_does_not_handle_passes_with_a_warning(start):
    response = Port(start).ask(review(kind={"version": "v1", "kind": "Pod"}))["response"]
    assert (response["allowed"], "patch" in response) == (True, False)
    assert "no handler for Pod (v1)" in response["warnings"][0]


def mount(folder, certificate, key):
    """As the kubelet updates a Secret's volume: one symlink swaps both files."""
    version = folder / f"..{len(list(folder.iterdir()))}"
    version.mkdir()
    for name, content in (("tls.crt", certificate), ("tls.key", key)):
        (version / name).write_bytes(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")


def test_a_new_certificate_is_served_without_a_restart_and_a_bad_pair_is_not(
    start, tmp_path, monkeypatch
):
    monkeypatch.setattr("pilothouse.webhook.certificates.POLL_EVERY", 0.02)
    first, second = self_signed(["127.0.0.1"]), self_signed(["127.0.0.1"])
    mount(tmp_path, first.certificate, first.key)
    port = Port(start, cert_dir=tmp_path)

    mount(tmp_path, second.certificate, first.key)
    error = eventually(lambda: port.running.thread.snapshot()["certificate"]["error"])
    assert "are not a PEM certificate and its key" in error
    assert port.certificate() == first.certificate

    mount(tmp_path, second.certificate, second.key)
    eventually(lambda: port.certificate() == second.certificate)
    assert port.running.thread.snapshot()["certificate"]["error"] == ""


def test_a_client_ca_shuts_out_other_callers(start, tmp_path):
    caller = self_signed(["caller"])
    (tmp_path / "caller.pem").write_bytes(caller.certificate + caller.key)
    (tmp_path / "ca.crt").write_bytes(caller.certificate)
    port = Port(start, client_ca=tmp_path / "ca.crt")

    with pytest.raises((ssl.SSLError, ConnectionError)):
        port.ask(review())
    port.tls.load_cert_chain(tmp_path / "caller.pem")
    assert port.ask(review())["response"]["allowed"]


def test_bad_webhook_options_stop_the_start_and_say_why(start, tmp_path):
    (tmp_path / "empty").touch()
    for options, text in [
        ({"cert_dir": tmp_path}, r"cannot read .*tls\.crt \(no such file"),
        ({"client_ca": tmp_path / "empty"}, "holds no PEM certificate"),
        ({"webhook_url": "http://127.0.0.1:1"}, "--webhook-url must be like https://"),
    ]:
        with pytest.raises(StartupError, match=text):
            start(setup, **options)
