"""A plugin that fails a test if a detector, a mapper or a background task raises during it.

The product catches those exceptions and goes on, so nothing else would notice. A test that causes
one on purpose takes the `crashes` fixture, and calls `crashes.expect`.
"""

import logging
import re

import pytest

LOGGERS = ("pilothouse.crash", "asyncio", "aiohttp.server")
# How the same shows in the output of a process.
IN_OUTPUT = re.compile(
    r"pilothouse\.crash|exception was never retrieved|Exception in (?:thread|callback)"
    r"|The thread .+ has failed"
    r"|raised unexpected|Internal Server Error"
)
# When kopf is stopped between two events, asyncio may fail to close the watch that kopf left open.
KOPFS_OPEN_WATCH = re.compile(r"object infinite_watch .*didn't stop after athrow", re.DOTALL)


class Crashes(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen, self._expected = [], []

    def emit(self, record):
        if not KOPFS_OPEN_WATCH.search(text := self.format(record)):
            self.seen.append(text)

    def expect(self, text):
        """The test now fails unless some crash has this text."""
        self._expected.append(text)

    def verify(self):
        if others := [c for c in self.seen if not any(text in c for text in self._expected)]:
            pytest.fail("Something crashed in the background:\n" + "\n".join(others), pytrace=False)
        if missing := [t for t in self._expected if not any(t in crash for crash in self.seen)]:
            pytest.fail(f"No crash had the text {missing}", pytrace=False)


@pytest.fixture(autouse=True)
def crashes():
    handler = Crashes()
    for name in LOGGERS:
        logging.getLogger(name).addHandler(handler)
    yield handler
    for name in LOGGERS:
        logging.getLogger(name).removeHandler(handler)
    handler.verify()
