"""A page asked for while the database cannot be used."""

import pytest
from django.db import OperationalError, connection

from tests.support.pages import Html

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("url", ["/", "/history/", "/admin/"])
def test_it_says_so_and_gives_nothing_away(viewer, url, caplog):
    def refuse(*query):
        raise OperationalError("private detail")

    viewer.raise_request_exception = False
    with connection.execute_wrapper(refuse):
        response = viewer.get(url)
    assert response.status_code == 503
    assert "The database is not answering" in Html(response).text
    assert b"private detail" not in response.content
    (logged,) = caplog.records
    assert (logged.exc_info, "private detail" in logged.getMessage()) == (None, True)
