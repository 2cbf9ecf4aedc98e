"""A kopf that is newer than we know is tried, and is refused only if it lacks something."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.integration

CHECK = """
import kopf
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import installed

installed.version = lambda name: "2.0.0"
{change}
try:
    installed.require_kopf("shop.py")
except StartupError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("", ""),
        ("del kopf._core.engines.admission.build_webhooks", "no attribute 'build_webhooks'"),
        ("kopf._cogs.clients.events.post_event = lambda obj: 0", "post_event takes no `ref`"),
    ],
    ids=["unchanged", "a name has gone", "a parameter has gone"],
)
def test_a_newer_kopf_is_refused_only_for_what_it_lacks(change, named):
    command = [sys.executable, "-c", CHECK.format(change=change)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert named in printed
    assert printed.startswith("Pilothouse cannot host kopf 2.0.0") == bool(named)
