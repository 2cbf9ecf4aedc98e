"""What only shows under uvicorn: streaming, and the limit on bodies."""

import http.client
import json
import socket
import threading

import pytest
import uvicorn

from core_app import paging
from core_app.api import export
from dashboard.asgi import application
from dashboard.http import body_limit
from tests.support import factories as make
from tests.support.postgres import close_pool

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def connection():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(application, lifespan="off", log_config=None, loop="asyncio")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        client = http.client.HTTPConnection(*listener.getsockname(), timeout=30)
        thread.start()
        yield client
        client.close()
        server.should_exit = True
        thread.join()
    close_pool()


def test_an_export_starts_before_its_rows_have_all_been_read(connection, viewer, shop, monkeypatch):
    shop.store(make.reconcile(name="older"), make.reconcile(name="newer"))
    first_row_arrived, page = threading.Event(), paging.page

    def held_back(rows, cursor, size):
        assert not cursor or first_row_arrived.wait(20)
        return page(rows, cursor, size)

    monkeypatch.setattr(export, "CHUNK_ROWS", 1)
    monkeypatch.setattr(paging, "page", held_back)
    headers = {"Authorization": f"Bearer {viewer.token}"}
    connection.request("GET", "/api/v1/reconciles/export.json", headers=headers)
    response = connection.getresponse()
    start = response.read(100)
    first_row_arrived.set()
    assert [row["name"] for row in json.loads(start + response.read())] == ["newer", "older"]


def test_a_huge_body_is_refused_before_it_has_all_arrived(connection, monkeypatch):
    monkeypatch.setattr(body_limit, "_DRAIN_SECONDS", 0)  # The rest of the body never comes.
    connection.putrequest("POST", "/api/v1/pauses/")
    connection.putheader("Content-Length", str(10**10))
    connection.endheaders(b" " * 70_000)
    response = connection.getresponse()
    assert response.status == 413
    assert "65536" in json.load(response)["detail"]
