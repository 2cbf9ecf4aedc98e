from pathlib import Path

import pytest

from pilothouse.ansible import AnsibleOptions, installed
from pilothouse.inputs.errors import StartupError
from tests.support.ansible import entry


def test_a_role_is_the_first_found_in_the_operator_sdks_order(project, tmp_path, monkeypatch):
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", f"{tmp_path}/none:{tmp_path}/galaxy")
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", str(tmp_path / "shared"))
    places = [
        tmp_path / "galaxy/ansible_collections/acme/db/roles/backup",
        tmp_path / "shared/acme.db.backup",
        tmp_path / "shared/roles/acme.db.backup",
        Path.cwd() / "roles/acme.db.backup",
        project.root / "roles/acme.db.backup",
        Path.cwd() / "acme.db.backup",
        project.root / "acme.db.backup",
    ]
    for place in reversed(places):
        place.mkdir(parents=True)
        content = project.entry(entry(runs="role: acme.db.backup")).content
        assert (content.path, content.role) == (place, "acme.db.backup")


def test_a_role_may_be_a_path(project):
    for text in (project.root / "roles/probe", "roles/probe/", "./roles/probe"):
        content = project.entry(entry(runs=f"role: {text}")).content
        assert (content.path, content.role) == (project.root / "roles/probe", "probe")


def test_a_playbook_is_tried_from_the_working_folder_first(project):
    for folder in (project.root, Path.cwd()):
        (folder / "site.yml").touch()
        assert project.entry(entry(runs="playbook: site.yml")).content.path == folder / "site.yml"


def test_a_missing_role_lists_where_it_was_looked_for(project, monkeypatch):
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", "/from/variable")
    with pytest.raises(StartupError) as refusal:
        project.load(entry(runs="role: nil"), ansible=AnsibleOptions(roles_path="/from/option"))

    places = str(refusal.value).split("Looked for:")[1].split()
    assert places[:4] == [
        "/from/option/nil",
        "/from/option/roles/nil",
        f"{Path.cwd()}/roles/nil",
        f"{project.root}/roles/nil",
    ]
    assert "/from/variable" not in str(refusal.value)


def test_collections_that_are_not_installed_are_named_at_start(project, caplog):
    project.write(
        "requirements.yml",
        """
        collections:
          - name: kubernetes.core
          - {name: acme.absent, version: "1.0"}
          - acme.local
          - {name: "git+https://git.example.com/acme/other.git"}
        """,
    )
    project.write("galaxy/ansible_collections/acme/local/galaxy.yml", "")
    project.load(entry(), ansible=AnsibleOptions(collections_path="galaxy"))

    assert "These collections are not installed: acme.absent. " in caplog.text
    assert installed.missing(project.watches) == ["acme.absent", "acme.local"]


def test_without_the_extra_the_message_says_what_to_install(project, monkeypatch):
    monkeypatch.setattr(installed, "distributions", lambda name: [])
    with pytest.raises(StartupError, match=r"ansible-runner.*pip install '\.\[ansible\]'"):
        project.load(entry())
