"""The commands around `run`."""

import json
import os
import pty
import sys
from importlib.metadata import version

import requests
import yaml

from tests.support.command import EXAMPLES, REPOSITORY, Command, run_to_end
from tests.support.widgets import CLASHING


def test_help_lists_our_commands_and_creates_nothing(tmp_path):
    text = run_to_end(tmp_path, "--help").stdout
    for name in ("run", "demo", "conflicts", "manifests", "pause", "resume", "login-link", "token"):
        assert f"\n  {name} " in text
    assert "--reason" in run_to_end(tmp_path, "help", "pause").stdout
    assert not (tmp_path / "share").exists()


def test_manage_py_is_the_same_command(tmp_path):
    command = run_to_end(tmp_path, REPOSITORY / "manage.py", "--version", executable=sys.executable)
    assert command.stdout == f"pilothouse {version('pilothouse')}\n"


def test_a_misspelt_command_gets_a_suggestion(tmp_path):
    command = run_to_end(tmp_path, "conflict")
    assert command.status == 2
    assert "Did you mean conflicts?" in command.stderr


def test_djangos_commands_work_on_the_data_folder(tmp_path):
    env = {"PILOTHOUSE_DATA_DIR": "my data", "DJANGO_SUPERUSER_PASSWORD": "correct horse"}
    assert run_to_end(tmp_path, "migrate", env=env).status == 0
    user = ("--no-input", "--username", "ada", "--email", "ada@example.com")
    assert run_to_end(tmp_path, "createsuperuser", *user, env=env).status == 0
    link = run_to_end(tmp_path, "login-link", "ada", "--data-dir=my data", "--url=http://here")
    assert link.stdout.startswith("http://here/login/link/")
    assert (tmp_path / "my data").stat().st_mode & 0o777 == 0o700


def test_pause_on_a_mistyped_folder_says_so_and_creates_nothing(tmp_path):
    command = run_to_end(tmp_path, "pause", "widget", "--reason", "why", "--data-dir", "typo")
    assert command.status == 1
    assert f"There is no database in {tmp_path}/typo" in command.stderr
    assert not (tmp_path / "typo").exists()


def test_a_damaged_database_is_one_message(tmp_path):
    (tmp_path / "data").mkdir(mode=0o700)
    (tmp_path / "data/db.sqlite3").write_text("not a database" * 100)
    for arguments in (["token"], ["run", "--role", "web", "--listen", "127.0.0.1:0"]):
        command = run_to_end(tmp_path, *arguments, "--data-dir", "data")
        (message,) = command.stderr.splitlines()
        assert (
            command.status,
            "file is damaged. Stop Pilothouse, and put a backup" in message,
        ) == (1, True)


def test_a_terminal_gets_a_sign_in_link_and_later_commands_find_the_folder(home, control_plane):
    screen, terminal = pty.openpty()
    arguments = ("run", "--kubeconfig", control_plane.kubeconfig, "--listen", "127.0.0.1:0")
    with Command(home, *arguments, stdout=terminal), os.fdopen(screen) as lines:
        os.close(terminal)
        link = next(line.split()[-1] for line in lines if "Sign in" in line)
        assert requests.get(link, proxies={"http": ""}, timeout=30).ok
        (folder,) = (home / "share/pilothouse").glob("127.0.0.1-*")
        assert (folder / "db.sqlite3").exists()

        with Command(home, "login-link") as later:
            assert later.wait() == 0
        assert later.stdout.partition("/login/link/")[0] == link.partition("/login/link/")[0]


def test_conflicts_below_error_exit_0_and_need_no_folder_or_database(tmp_path):
    env = {"PILOTHOUSE_DATABASE_URL": "nonsense"}
    command = run_to_end(tmp_path, "conflicts", EXAMPLES / "shared_kind/main.py", env=env)
    assert command.status == 0
    assert "info: duplicate-webhook" in command.stdout
    assert command.stdout.endswith("3 controllers, 2 webhooks, 2 conflicts.\n")
    assert not (tmp_path / "share").exists()


def test_an_error_conflict_exits_1_with_json_that_the_operators_prints_do_not_spoil(tmp_path):
    (tmp_path / "clash.py").write_text(CLASHING + "print('loading')")
    command = run_to_end(tmp_path, "conflicts", "clash.py", "--json")
    assert command.status == 1
    report = json.loads(command.stdout)
    assert set(report) == {"controllers", "webhooks", "conflicts"}
    assert [claimant["line"] for claimant in report["conflicts"][0]["claimants"]] == [8, 9]


def test_conflicts_exits_2_on_an_operator_that_does_not_load(tmp_path):
    command = run_to_end(tmp_path, "conflicts", "absent.py", "--json")
    assert (command.status, command.stdout) == (2, "")
    assert command.stderr == "error: absent.py does not exist.\n"


def test_manifests_prints_deployments_of_the_image_and_creates_nothing(home):
    command = run_to_end(home, "manifests", "widget.py", "--image", "example.com/widget:1")
    deployments = [o for o in yaml.safe_load_all(command.stdout) if o["kind"] == "Deployment"]
    pods = [deployment["spec"]["template"]["spec"] for deployment in deployments]
    assert {pod["containers"][0]["image"] for pod in pods} == {"example.com/widget:1"}
    assert {deployment["metadata"]["namespace"] for deployment in deployments} == {"widget-system"}
    assert not (home / "share").exists()


def test_manifests_passes_ansibles_options_on_to_the_manager(tmp_path):
    given = ("--reconcile-period", "1m30s", "--ansible-verbosity", "0", "--image", "acme:1")
    command = run_to_end(tmp_path, "manifests", EXAMPLES / "two_kinds/watches.yaml", *given)
    assert "--reconcile-period=90.0s" in command.stdout
    assert "--ansible-verbosity=0" in command.stdout
    assert "--max-concurrent-reconciles" not in command.stdout
