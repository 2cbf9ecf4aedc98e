"""Follows docs/tutorial.md as its reader would, with one `run --reload` going throughout."""

import subprocess
import sys

import yaml

from pilothouse.testing import eventually
from tests.support.command import Server, run_to_end
from tests.support.docs import TUTORIAL, blocks, tutorial_files


def follow(programs, home):
    """`programs` is the folder that has `pilothouse`, `python` and `pytest`."""
    project = home / "routines"

    def run(program, *arguments, folder=project):
        command = run_to_end(folder, *arguments, executable=programs / program)
        assert command.status == 0, command.output
        return command.stdout

    def check_types():
        mypy = [sys.executable, "-m", "mypy", "--python-executable", programs / "python"]
        checked = subprocess.run(mypy, cwd=project, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout + checked.stderr

    run("pilothouse", "init", "routines", "--kind", "tasks.example.com/v1/Routine", folder=home)
    assert "1 passed" in run("pytest")
    check_types()
    arguments = ("run", "main.py", "--local-cluster", "--apply", "samples", "--reload")
    with Server(
        project, *arguments, migrates=True, executable=programs / "pilothouse"
    ).serving() as server:
        eventually(lambda: server.get("configmap", "sample"))
        server.kubectl("delete", "routine", "sample")
        (project / "test_main.py").unlink()

        _save(project, "The kind", "The controller")
        eventually(lambda: server.get("job", "tidy-00000001"), timeout=90)
        _make_the_mistake_and_find_it(server, project / "jobs.py")

        _save(project, "Webhooks", "A second version")
        eventually(lambda: server.results("admissions/", operation="UPDATE"), timeout=90)
        routine = server.get("routines.v2.tasks.example.com", "tidy")
        assert routine["spec"]["schedule"]["everyMinutes"] == 1
        eventually(lambda: server.results("admissions/", operation="CONVERT"))
        assert server.stop() == 0

    _save(project, "Tests")
    assert "3 passed" in run("pytest")
    check_types()
    words = blocks(TUTORIAL, "sh")[-1].text.partition(">")[0].split()
    crd = next(yaml.safe_load_all(run(*words)))
    assert crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["path"] == "/convert"
    assert "cert-manager.io/inject-ca-from" in crd["metadata"]["annotations"]


def _save(project, *sections):
    for heading, name, text in tutorial_files():
        if heading in sections:
            (project / name).write_text(text)


def _make_the_mistake_and_find_it(server, file):
    (diff,) = blocks(TUTORIAL, "diff")
    right, wrong = (f"\n{line[1:]}\n" for line in diff.text.splitlines())
    file.write_text((text := file.read_text()).replace(right, wrong))

    (found,) = eventually(lambda: server.results("findings/", code="hot-loop"), timeout=90)

    assert found["paths"] == ["status.lastStart"]
    assert "status.lastStart" in server.manage("findings")
    file.write_text(text)
