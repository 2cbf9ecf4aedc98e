"""A library that the source imports is declared, so that it has a bound which is tested."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.support.command import REPOSITORY

pytestmark = pytest.mark.unit


def normalized(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_library_is_declared():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    project, ours = settings["project"], settings["tool"]["mypy"]["packages"]
    extras = [each for name, each in project["optional-dependencies"].items() if name != "dev"]
    declared = {normalized(each) for group in (project["dependencies"], *extras) for each in group}
    files = (file for package in ours for file in (REPOSITORY / package).rglob("*.py"))
    imported = {name for file in files for name in imports_of(file)}
    providers = packages_distributions()

    libraries = imported - {*ours, *sys.stdlib_module_names}
    missing = {name for name in libraries if declared.isdisjoint(map(normalized, providers[name]))}
    assert missing == set()
