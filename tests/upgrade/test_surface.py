"""A program written against a release keeps working."""

from pathlib import Path

import pytest

from pilothouse.cli import conflicts, manifests, run
from pilothouse.cli.arguments import make_parser
from tests.upgrade.surface import surface

RELEASED = sorted(Path(__file__).parent.glob("releases/*/surface.txt"))

pytestmark = pytest.mark.unit


def test_every_released_name_flag_route_field_and_task_remains():
    released = {line for file in RELEASED for line in file.read_text().splitlines()}
    assert {line.split()[0] for line in released} == {"export", "flag", "route", "api", "task"}
    assert sorted(released - set(surface())) == []


@pytest.mark.parametrize("command", [conflicts, manifests, run])
def test_a_command_parsed_without_django_takes_its_released_flags(command):
    name = command.__name__.rpartition(".")[2]
    lines = (line.split() for file in RELEASED for line in file.read_text().splitlines())
    flags = {words[2] for words in lines if words[:2] == ["flag", name]}
    assert flags
    assert flags <= make_parser(name, command)._option_string_actions.keys()
