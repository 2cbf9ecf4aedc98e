"""Which files `manifests --output` writes, replaces and deletes, and which it leaves alone."""

import errno
import os
import re
from pathlib import Path

import pytest
import yaml

from pilothouse.cli import manifests
from pilothouse.cli.arguments import parse
from pilothouse.inputs.errors import StartupError
from tests.support.command import EXAMPLES, run_to_end

WEB = "deployment_shop-web.yaml"


def generate(folder, *words):
    words = ["--observe=deploy", "--name=shop", "--image=shop:1", f"--output={folder}", *words]
    manifests.perform(parse("manifests", manifests, words))


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def check_refused(folder, cause, *words):
    before = contents(folder)
    with pytest.raises(StartupError, match=f"Nothing was changed.*{re.escape(cause)}"):
        generate(folder, *words)
    assert contents(folder) == before


def fail_at(monkeypatch, method, name, number):
    """Make this method of `Path` fail for the file with this name."""
    real = getattr(Path, method)

    def failing(path, *arguments):
        if path.name == name:
            raise OSError(number, os.strerror(number))
        return real(path, *arguments)

    monkeypatch.setattr(Path, method, failing)


@pytest.fixture
def base(tmp_path):
    generate(tmp_path / "deploy/base")
    return tmp_path / "deploy/base"


@pytest.mark.integration
def test_the_bytes_depend_on_no_hash_seed_working_directory_or_day(tmp_path):
    operators = EXAMPLES / "widget/main.py", EXAMPLES / "routine/main.py"
    words = *operators, "--image=shop:1", "--prometheus-rule", "--output=base"
    words += "--watch-namespace=a", "--watch-namespace=b", "--observe=deploy,cm"
    # These time zones are 26 hours apart, so they never have the same date.
    for seed, zone in (("1", "EAST-14"), ("2", "WEST+12")):
        env = {"PYTHONHASHSEED": seed, "TZ": zone}
        command = run_to_end(tmp_path / seed, "manifests", *words, env=env)
        assert command.status == 0, command.output

    assert contents(tmp_path / "1/base") == contents(tmp_path / "2/base") != {}


def test_the_comment_fits_a_base_and_no_file_is_a_secret(base):
    comment = (base / "kustomization.yaml").read_text()

    assert "kubectl apply -k ." in comment
    assert "create secret generic shop-settings" in comment
    assert "create namespace" not in comment
    assert "Secret" not in {yaml.safe_load(text)["kind"] for text in contents(base).values()}


def test_flux_and_argo_cd_are_told_to_keep_the_namespace(base):
    namespace = yaml.safe_load((base / "namespace_shop-system.yaml").read_text())

    assert namespace["metadata"]["annotations"] == {
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    }


def test_the_longest_names_with_colons_each_get_a_short_and_plain_file_name(tmp_path):
    watched = {f"{'c' * 62}{number}" for number in range(2)}
    words = f"--name={'a' * 50}", f"--namespace={'b' * 63}"

    generate(tmp_path, *words, *(f"--watch-namespace={each}" for each in watched))

    files = contents(tmp_path)
    assert [name for name in files if not re.fullmatch(r"[a-z0-9_.-]{1,100}\.yaml", name)] == []
    roles = [yaml.safe_load(text) for name, text in files.items() if name.startswith("role_")]
    assert watched < {role["metadata"]["namespace"] for role in roles}


def test_generating_again_deletes_what_is_outdated_and_keeps_the_user_s_files(base, tmp_path):
    (base / "README.md").write_text("Ours.")
    (base / "my-patch.yaml").write_text((base / WEB).read_text())
    (base / "logo.png").write_bytes(b"\x89PNG\xff")
    (base / "patches").mkdir()
    own = {
        name: contents(base)[name] for name in ("README.md", "my-patch.yaml", "logo.png", "patches")
    }
    (base / "deployment_shop-manager.yaml").unlink()
    (base / "deployment_shop-worker.yaml").unlink()

    generate(base, "--layout=bare")

    generate(tmp_path / "fresh", "--layout=bare")
    assert contents(base) == contents(tmp_path / "fresh") | own


def test_files_are_still_known_after_a_windows_editor_or_a_formatter(base):
    before = contents(base)
    for name, text in before.items():
        (base / name).write_bytes(b"\xef\xbb\xbf---\r\n" + text.replace(b"\n", b"\r\n"))

    generate(base)

    assert contents(base) == before


@pytest.mark.parametrize("name", [WEB, "kustomization.yaml", "kustomization.yml", "Kustomization"])
def test_a_file_of_the_user_s_that_is_in_the_way_is_named(base, name):
    (base / name).write_text("resources: []")

    check_refused(base, f"did not write {base / name}.", "--image=shop:2")


def test_a_link_is_the_user_s_even_if_it_leads_to_a_generated_file(base, tmp_path):
    (base / WEB).rename(tmp_path / WEB)
    (base / WEB).symlink_to(tmp_path / WEB)

    check_refused(base, f"did not write {base / WEB}.")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("images:", "<<<<<<< HEAD\nimages:", "kustomization.yaml, line"),
        ("images:\n", "images:\n- shop:2\n", "no longer a valid kustomization"),
        ("resources:\n", "resources:\n- https://example.com/a\n", "https://example.com/a"),
    ],
)
def test_an_edited_kustomization_is_kept_until_the_user_deletes_it(base, old, new, cause):
    before, path = contents(base), base / "kustomization.yaml"
    path.write_text(path.read_text().replace(old, new))

    check_refused(base, cause)

    path.unlink()
    generate(base)
    assert contents(base) == before


def test_a_full_disk_leaves_the_base_as_it_was(base, monkeypatch):
    fail_at(monkeypatch, "write_bytes", "kustomization.yaml", errno.ENOSPC)

    check_refused(base, f"Cannot write to {base}: No space left on device.", "--layout=bare")


def test_a_failure_while_files_are_replaced_deletes_none_and_is_mended_by_the_next_run(
    base, tmp_path, monkeypatch
):
    before = contents(base)
    with monkeypatch.context() as patch:
        fail_at(patch, "replace", "service_shop-metrics.yaml", errno.EACCES)
        with pytest.raises(StartupError, match=r"service_shop-metrics\.yaml: Permission denied"):
            generate(base, "--layout=bare")

    assert contents(base).keys() >= before.keys()
    assert contents(base)["kustomization.yaml"] == before["kustomization.yaml"]
    generate(base, "--layout=bare")
    generate(tmp_path / "fresh", "--layout=bare")
    assert contents(base) == contents(tmp_path / "fresh")


@pytest.mark.parametrize(("path", "cause"), [("a", "is not one"), ("a/b", "Not a directory")])
def test_a_file_is_not_taken_for_the_folder(tmp_path, path, cause):
    (tmp_path / "a").write_text("Ours.")

    with pytest.raises(StartupError, match=cause):
        generate(tmp_path / path)

    assert contents(tmp_path) == {"a": b"Ours."}


def test_an_empty_variable_does_not_mean_the_working_directory(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(SystemExit):
        generate("")

    assert "name a folder" in capsys.readouterr().err
