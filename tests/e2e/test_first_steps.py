"""`init`, `crds` and `run --reload`."""

import pytest
import yaml

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.command import EXAMPLES, Command, run_to_end

ConfigMap = Kind("v1", "ConfigMap")


def test_init_writes_a_project_whose_crd_can_be_printed_and_overwrites_nothing(tmp_path):
    assert run_to_end(tmp_path, "init", "my shop", "--kind", "shop.io/v1beta1/Policy").status == 0

    (crd,) = yaml.safe_load_all(run_to_end(tmp_path, "crds", "my shop/main.py").stdout)
    assert crd["metadata"]["name"] == "policies.shop.io"

    (tmp_path / "other").mkdir()
    (tmp_path / "other/README.md").write_text("mine")
    refused = run_to_end(tmp_path, "init", "other")
    assert (refused.status, "overwrite other/README.md" in refused.stderr) == (1, True)
    assert [(f.name, f.read_text()) for f in (tmp_path / "other").iterdir()] == [
        ("README.md", "mine")
    ]


def test_init_writes_the_vendor_folder_alone_but_only_once_it_is_deleted(tmp_path):
    (tmp_path / "shop/vendor").mkdir(parents=True)
    (tmp_path / "shop/main.py").write_text("mine")
    refused = run_to_end(tmp_path, "init", "shop", "--vendor-only")
    assert (refused.status, "Delete that folder first" in refused.stderr) == (1, True)

    (tmp_path / "shop/vendor").rmdir()  # This fails if anything was written.
    command = run_to_end(tmp_path, "init", "shop", "--vendor-only")

    (wheel,) = tmp_path.glob("shop/vendor/*.whl")
    assert f"./vendor/{wheel.name}" in command.stdout
    assert {file.name for file in (tmp_path / "shop").iterdir()} == {"main.py", "vendor"}
    assert (tmp_path / "shop/main.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["init", "new", "--kind", "Site"], "is not like example.com/v1/Site"),
        (["init", "new", "--kind", "apps/v1/Site"], "must be a domain of your own"),
        (["init", "0.stdout/new"], "Cannot write 0.stdout/new"),
        (["crds", EXAMPLES / "widget/main.py"], "needs a Resource class"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, words, cause):
    command = run_to_end(tmp_path, *words)
    assert command.status != 0
    assert cause in command.stderr
    assert "Traceback" not in command.stderr


OPERATOR = """
from contextlib import asynccontextmanager
from prometheus_client import Counter
from pilothouse import Kind
import words

STARTS = Counter("starts", "It may be registered only once")

@asynccontextmanager
async def announce(client):
    await client.apply(Kind("v1", "ConfigMap").new("said", "{namespace}", data=words.said()))
    yield

def setup(manager):
    manager.add_lifespan(announce)
"""


def test_reload_follows_each_save_and_outlasts_code_that_does_not_load_or_start(cluster, tmp_path):
    def save(expression):
        (tmp_path / "words.py").write_text(f"def said(): return {{'word': {expression}}}\n")

    def says(word):
        eventually(lambda: cluster.client.get(ConfigMap, "said")["data"]["word"] == word)

    (tmp_path / "main.py").write_text(OPERATOR.format(namespace=cluster.namespace))
    save("'one'")
    words = ("run", "main.py", "--reload", "--no-dashboard", "--kubeconfig", cluster.kubeconfig)
    with Command(tmp_path, *words, env={"PYTHONDONTWRITEBYTECODE": ""}) as command:
        says("one")
        save("'two'")  # of the same size, and perhaps in the same second
        says("two")
        save("'three")
        eventually(lambda: "SyntaxError" in command.stderr and "next save" in command.stderr)
        save("1 / 0")
        eventually(lambda: "ZeroDivisionError" in command.stderr)
        save("'four'")
        says("four")

        (tmp_path / "more").mkdir()
        (tmp_path / "more/words.py").write_text("")
        (tmp_path / "words.py").write_text("from more.words import said\n")
        eventually(lambda: "cannot import name 'said'" in command.stderr)
        (tmp_path / "more/words.py").write_text("def said(): return {'word': 'five'}\n")
        says("five")
        assert command.stop() == 0
