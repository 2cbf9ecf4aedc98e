import pwd

import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.testing import eventually
from tests.support.command import Server


def test_each_cluster_has_its_own_and_no_password_is_in_its_name():
    servers = ("https://me:hunter2@rancher/k8s/one", "https://me:hunter2@rancher/k8s/one-")
    one, other = (DataFolder.for_server(server).path for server in servers)
    assert one != other
    assert one.name.startswith("rancher-k8s-one-")


def test_an_empty_folder_is_made_private_and_keeps_its_key(tmp_path):
    tmp_path.chmod(0o755)
    DataFolder(tmp_path).create()
    key = DataFolder(tmp_path).secret_key
    DataFolder(tmp_path).create()
    assert tmp_path.stat().st_mode & 0o777 == 0o700
    assert len(key) >= 50
    assert DataFolder(tmp_path).secret_key == key


def test_a_containers_user_with_no_home_needs_only_to_name_one(tmp_path, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    DataFolder(tmp_path).remember("http://127.0.0.1:8000")
    assert DataFolder(tmp_path).url == "http://127.0.0.1:8000"
    with pytest.raises(StartupError, match="--data-dir"):
        DataFolder.last_used()


def test_the_worker_finds_a_database_that_is_named_by_a_relative_path(tmp_path, control_plane):
    env = {"PILOTHOUSE_DATABASE_URL": "sqlite:///relative.db"}
    server = Server(tmp_path, "run", "--name=idle", kubeconfig=control_plane.kubeconfig, env=env)
    with server.serving():
        eventually(lambda: [row for row in server.results("managers/") if row["reported_at"]])
    assert (tmp_path / "relative.db").exists()
