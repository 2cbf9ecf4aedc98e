"""An exception whose `__len__` is 0 is false, but is still followed as the cause of another."""

from contextlib import asynccontextmanager

import pytest

from pilothouse.handlers.error_signatures import signature_of
from tests.support.things import NoErrors


def test_the_start_fails_with_the_lifespans_own_error(cluster):
    @asynccontextmanager
    async def lifespan(client):
        raise NoErrors
        yield

    with pytest.raises(NoErrors):
        cluster.run(lambda manager: manager.add_lifespan(lifespan))


def test_the_signature_names_the_address_in_the_cause():
    cause = NoErrors()
    cause.status, cause.url = 503, "http://billing:8080/charge"
    error = RuntimeError("no invoice")
    error.__cause__ = cause
    assert signature_of(error) == "address billing:8080"
