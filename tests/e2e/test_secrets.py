"""History holds field paths, never values."""

import base64

from pilothouse.testing import eventually
from tests.support.command import Server, closed_port

MARKER = "kumquat-7f3a9c-marker"
SPELLINGS = (MARKER.encode(), base64.b64encode(MARKER.encode()))

OPERATOR = """
from pilothouse import FieldError, Invalid, Kind

Secret = Kind("v1", "Secret")
ConfigMap = Kind("v1", "ConfigMap")
MINE = {"marker-test": "yes"}

async def copy(request, client):
    secret = await client.get(Secret, request.name, request.namespace)
    await client.apply(Secret.new("copy", request.namespace, data=secret["data"]), owner=secret)
    # The API server refuses this label, and quotes it.
    labels = {"value": secret["data"]["password"] + "!"}
    await client.create(ConfigMap.new("refused", request.namespace, labels=labels))

async def validate(request, client):
    value = request.object["data"]["password"]
    raise Invalid([FieldError.invalid("data.password", value, "belongs in a Secret")])

def setup(manager):
    manager.add_controller("copier", copy, kind=Secret, owns=[Secret], labels=MINE)
    manager.add_validator(ConfigMap, validate, object_selector={"matchLabels": MINE})
"""

LISTS = ("managers", "controllers", "webhooks", "conflicts", "reconciles", "admissions", "audit")


def labelled(kind, **fields):
    metadata = {"name": "original", "namespace": "marker", "labels": {"marker-test": "yes"}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def test_a_marker_in_a_secret_and_in_a_refused_object_is_kept_nowhere(tmp_path, control_plane):
    (tmp_path / "copier.py").write_text(OPERATOR)
    address = f"127.0.0.1:{closed_port()}"
    webhooks = ("--webhook-listen", address, "--webhook-url", f"https://{address}")
    server = Server(tmp_path, "run", "copier.py", *webhooks, kubeconfig=control_plane.kubeconfig)
    with server.serving():
        server.kubectl("create", "namespace", "marker")
        server.apply(labelled("Secret", stringData={"password": "at first"}))
        eventually(lambda: server.get("secret", "copy", "-n", "marker"))

        with server.worker_stopped():  # so that every message stays in Redis, to be read
            server.apply(labelled("Secret", stringData={"password": MARKER}))
            refusal = server.apply(labelled("ConfigMap", data={"password": MARKER}), check=False)
            assert MARKER in refusal.stderr
            for shipped in (b"data.password", b"metadata.labels", b"CREATE"):
                eventually(lambda text=shipped: text in b"".join(server.queued()), what=shipped)
            eventually(
                lambda: (
                    server.get("secret", "copy", "-n", "marker")["data"]["password"]
                    == SPELLINGS[1].decode()
                )
            )
            places = {"Redis": b"".join(server.queued())}

        eventually(lambda: server.results("admissions/", name="original"))
        eventually(lambda: "data.password" in str(server.results("reconciles/", outcome="error")))
        places |= {name: str(server.results(f"{name}/")).encode() for name in LISTS}
        places["metrics"] = server.request("GET", "/metrics").content
        files = [path for path in server.data.rglob("*") if path.is_file()]
        places |= {path.name: path.read_bytes() for path in files}
    places["log"] = server.output.encode()

    assert b"data.password" in places["db.sqlite3"] + places["db.sqlite3-wal"]
    assert [name for name, held in places.items() if any(s in held for s in SPELLINGS)] == []
