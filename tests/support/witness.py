"""The API server as the witness of what is written."""

import re

from pilothouse.testing import eventually

WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="statuslesses".*'
    r'verb="(?:PATCH|APPLY|PUT|POST)".*\} (\S+)',
    re.MULTILINE,
)


def writes(client):
    """The API server's own count, of a kind that only the operator under test is writing."""
    return sum(map(float, WRITES.findall(client.request("GET", "/metrics"))))


def wait_for_writes(client, more=5):
    before = writes(client)
    eventually(lambda: writes(client) >= before + more)


def assert_still(client):
    """Each reading takes the API server as long as several writes would."""
    assert len({writes(client) for _ in range(6)}) == 1
