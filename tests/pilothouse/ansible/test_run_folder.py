import tempfile
from pathlib import Path

import pytest

from pilothouse.ansible.run_folder import make_run_folder, private_root, write_inventory


def test_each_run_has_a_private_root_in_tmp_however_deep_tmpdir_is(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with private_root() as first, private_root() as second:
        assert first != second
        assert Path(first).parent == Path("/tmp")
        assert Path(first).stat().st_mode & 0o777 == 0o700


def test_tmpdir_is_used_when_tmp_cannot_be(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("pilothouse.ansible.run_folder._SHARED_TEMP", str(tmp_path / "absent"))
    with private_root() as root:
        assert Path(root).parent == tmp_path


@pytest.mark.parametrize(
    ("parts", "path"),
    [
        (["", "v1", "Secret", "prod", "blue"], "v1/Secret/prod/blue"),
        (["acme.io", "v1", "Zone", "", "system:blue"], "acme.io/v1/Zone/system:blue"),
        (["acme.io", "v1", "Zone", "", "{{6}}"], "acme.io/v1/Zone/%7B%7B6%7D%7D"),
        (["acme.io", "v1", "Zone", "", "{" * 200], "acme.io/v1/Zone/" + "%7B" * 85),
    ],
)
def test_the_path_has_no_empty_part_and_no_template(tmp_path, parts, path):
    assert make_run_folder(tmp_path, parts) == tmp_path / "runner" / path


def test_an_inventory_folder_is_copied_and_keeps_its_own_variables_for_localhost(project, tmp_path):
    project.write("inventory/servers.ini", "primary")
    project.write("inventory/host_vars/localhost.yml", "tier: gold")
    folder = make_run_folder(tmp_path, ["blue"])
    write_inventory(folder, project.root / "inventory", tmp_path)

    assert {path.name: path.read_text() for path in folder.rglob("*") if path.is_file()} == {
        "servers.ini": "primary",
        "localhost.yml": "tier: gold",
    }
