"""Follows docs/tutorial.md as its reader would, with one `run --reload` going throughout."""

import re
import shlex
import subprocess
import sys

import yaml

from pilothouse.testing import eventually
from tests.support.command import Server, run_to_end
from tests.support.docs import TUTORIAL, blocks, tutorial_files


def follow(programs, home):
    """`programs` is the folder that has `pilothouse`, `python` and `pytest`."""
    project = home / "databases"

    def run(program, *arguments, folder=project):
        command = run_to_end(folder, *arguments, executable=programs / program)
        assert command.status == 0, command.output
        return command.stdout

    def check_types():
        mypy = [sys.executable, "-m", "mypy", "--python-executable", programs / "python"]
        checked = subprocess.run(mypy, cwd=project, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout + checked.stderr

    run("pilothouse", "init", "databases", "--kind", "data.example.com/v1/Database", folder=home)
    assert "1 passed" in run("pytest")
    check_types()
    arguments = ("run", "main.py", "--local-cluster", "--apply", "samples", "--reload")
    with Server(
        project, *arguments, migrates=True, executable=programs / "pilothouse"
    ).serving() as server:
        eventually(lambda: server.get("configmap", "sample"))
        server.kubectl("delete", "database", "sample")
        (project / "test_main.py").unlink()

        _save(project, "The kind", "The controller")
        eventually(lambda: server.get("statefulset", "orders"), timeout=90)
        _try_it(server)
        _make_the_mistake_and_find_it(server, project / "main.py")
        assert server.stop() == 0

    _save(project, "Tests")
    assert "3 passed" in run("pytest")
    check_types()
    run(*blocks(TUTORIAL, "sh")[-1].text.split())
    (crd,) = project.glob("deploy/customresourcedefinition_*")
    assert (
        crd.name in yaml.safe_load((project / "deploy/kustomization.yaml").read_text())["resources"]
    )


def _save(project, *sections):
    for heading, name, text in tutorial_files():
        if heading in sections:
            (project / name).write_text(text)


def _try_it(server):
    def enter(block):
        for line in block.text.replace("\\\n", "").splitlines():
            printed = server.kubectl(*shlex.split(line)[1:]).stdout
        return printed

    def describe():
        return server.kubectl("describe", "database", "orders").stdout

    start, fail, mend = (each for each in blocks(TUTORIAL, "sh") if each.heading == "Try it")
    eventually(lambda: "PostgreSQL is starting" in server.manage("why", "database/orders"))
    enter(start)
    enter(fail)
    eventually(lambda: re.search(r"Warning +ReconcileFailed .*PersistentVolumeClaim", describe()))
    assert re.findall(r"orders-\w+", enter(mend)) == ["orders-internal"]


def _make_the_mistake_and_find_it(server, file):
    (diff,) = blocks(TUTORIAL, "diff")
    right, wrong = (f"\n{line[1:]}\n" for line in diff.text.splitlines())
    file.write_text((text := file.read_text()).replace(right, wrong))

    (found,) = eventually(lambda: server.results("findings/", code="hot-loop"), timeout=90)

    assert found["paths"] == ["data.POSTGRES_PASSWORD"]
    assert "data.POSTGRES_PASSWORD" in server.manage("findings")
    file.write_text(text)
