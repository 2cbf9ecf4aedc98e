"""OPERATOR arguments, and the manifests given to --apply."""

import json
import sys

import pytest

from pilothouse.cli.loader import default_name, load_manager, parse_feature_gates
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.documents import read_documents
from tests.support.things import Thing

GATED = "def setup(manager):\n    manager.feature_gate({!r})\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())


def test_files_modules_and_packages_share_one_manager(folder):
    write(
        folder,
        {
            "one/operator.py": "\ufeff" + GATED.format("Stdlib").replace("\n", "\r\n"),
            "two/operator.py": "from neighbour import setup\n",
            "two/neighbour.py": GATED.format("Neighbour"),
            "my-package/__init__.py": "",
            "my-package/main.py": "from .inner import setup as register\n",
            "my-package/inner.py": GATED.format("Relative"),
            "plain_module.py": GATED.format("Module"),
        },
    )
    operators = [
        "one/operator.py",
        "two/operator.py",
        "my-package/main.py:register",
        "plain_module",
    ]
    manager = load_manager(
        operators, name="all", feature_gates=parse_feature_gates(" Module = TRUE,")
    )

    assert manager.registry.gates == {
        "Stdlib": False,
        "Neighbour": False,
        "Relative": False,
        "Module": True,
    }
    assert [default_name([each]) for each in operators] == [
        "one",
        "two",
        "my-package",
        "plain-module",
    ]


@pytest.mark.parametrize(
    ("operator", "source", "text"),
    [
        ("absent.py", "", "absent.py does not exist"),
        ("absent.module", "", "There is no module absent.module"),
        ("mine.py", "def setups(m): ...", "no function `setup`.*mine.py:setups"),
        ("mine.py", "async def setup(m): ...", "plain `def`"),
        ("mine.py", "def setup(m:\n", r'mine.py", line 1.*SyntaxError'),
        ("mine", "import not_installed", r'mine.py", line 1.*No module named .not_installed'),
        ("mine.py", "def setup(m):\n    m.allow(3)", r'mine.py", line 2, in setup.*allow takes'),
        ("mine.py", GATED.format("Known"), "no feature gate Typo. It declares: Known"),
    ],
)
def test_an_operator_that_does_not_load_shows_the_users_frames_alone(
    folder, operator, source, text
):
    write(folder, {"mine.py": source})
    with pytest.raises(StartupError, match=f"(?s){text}") as refusal:
        load_manager([operator], name="mine", feature_gates={"Typo": True})
    assert "pilothouse/" not in str(refusal.value)
    assert "importlib" not in str(refusal.value)


MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


def test_manifests_are_read_as_kubectl_reads_them(folder):
    data = "data: {date: 2026-01-01, time: 12:30, sign: =, 80: http}\n"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}}
    listing = json.dumps({"kind": "List", "items": [pod]}, indent="\t")
    write(
        folder,
        {
            "a.yaml": f"\ufeff---\n# nothing\n---\n{MAP}{data}".replace("\n", "\r\n"),
            "b.json": listing,
            "c.md": "#",
        },
    )

    first, second = read_documents([folder])
    assert first.obj["data"] == {"date": "2026-01-01", "time": "12:30", "sign": "=", "80": "http"}
    assert (first.source, second.obj["kind"]) == (f"{folder}/a.yaml, line 4", "Pod")


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no objects"),
        (MAP + "---\nkind: Pod\n", "line 5: apiVersion is missing"),
        (MAP.replace("name: a", "name: 7"), "metadata.name must be text"),
        ("[" * 101 + "]" * 101, "nested more than 100 levels"),
        ("[" * 100_000, "nest"),
        (BOMB, "with aliases expanded"),
        ("a: &a [*a]", "with aliases expanded"),
    ],
    ids=["empty", "incomplete", "number", "deep", "deeper", "bomb", "endless"],
)
def test_a_bad_manifest_is_refused_with_its_file_and_cause(folder, text, cause):
    write(folder, {"bad.yaml": text})
    with pytest.raises(StartupError, match=f"bad.yaml.*{cause}"):
        read_documents([folder / "bad.yaml"])


def test_applied_objects_pass_through_the_webhooks_and_a_refusal_names_the_line(
    folder, client, start
):
    async def default(request, client):
        request.object["spec"] = "defaulted"

    thing = f"apiVersion: {Thing.api_version}\nkind: Thing\nmetadata: {{name: a}}\n"
    write(folder, {"all.yaml": f"{thing}---\n{MAP}datta: {{}}\n"})
    running = start(lambda m: m.add_defaulter(Thing, default), documents=read_documents([folder]))

    with pytest.raises(StartupError, match=r"ConfigMap a \(.*all.yaml, line 5\).*datta"):
        running.thread.wait_ready(30)
    assert client.get(Thing, "a")["spec"] == "defaulted"
