"""The revision that an operator gets when none is given."""

import sys
from types import SimpleNamespace

from pilothouse.cli.revision import revision_of, source_files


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
