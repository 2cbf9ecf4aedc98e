"""The revision that an operator gets when none is given."""

import re
import sys
from types import SimpleNamespace

import pytest

from pilothouse import Manager
from pilothouse.cli.revision import revision_of, source_files
from tests.support.manifests import render_text


def test_it_follows_the_content_of_the_source_and_not_its_place(tmp_path, monkeypatch):
    def revision(folder, helper="SIZE = 1", task="- debug:"):
        root = tmp_path / folder
        (root / "roles/a/tasks").mkdir(parents=True)
        for name, text in {
            "main.py": "",
            "watches.yaml": "[]",
            "helper.py": helper,
            "roles/a/tasks/main.yml": task,
        }.items():
            (root / name).write_text(text)
        monkeypatch.setitem(
            sys.modules, "helper", SimpleNamespace(__file__=str(root / "helper.py"))
        )
        return revision_of(
            source_files([str(root / "main.py"), str(root / "watches.yaml")], {"helper", "json"})
        )

    assert revision("here") == revision("there")
    assert (
        len({revision("a"), revision("b", helper="SIZE = 2"), revision("c", task="- fail:")}) == 3
    )


@pytest.mark.parametrize(
    ("image", "revision"),
    [
        ("example.com:5000/shop:1.4", "1.4"),
        (f"example.com/shop@sha256:{'ab' * 32}", "ab" * 6),
        ("example.com:5000/shop", None),
        ("shop:latest", None),
    ],
)
def test_manifests_take_it_from_the_image(image, revision):
    printed = render_text(Manager("shop"), operators=["a.py"], image=image, namespace="shop")
    assert re.findall(r"--revision=(\S+)", printed) == [revision] * bool(revision)
