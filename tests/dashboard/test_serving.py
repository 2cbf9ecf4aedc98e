"""Listening on both address families, and a disk that is full."""

import socket

import pytest
from django.db import connection
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from dashboard.hosting.web import trusted_proxies
from pilothouse.inputs.address import Address
from tests.support import factories as make


@pytest.mark.parametrize(("has_ipv6", "family"), [(True, socket.AF_INET6), (False, socket.AF_INET)])
def test_a_port_with_no_host_is_bound_for_every_family_that_there_is(monkeypatch, has_ipv6, family):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    monkeypatch.setattr(socket, "create_server", lambda address, **options: options)
    options = Address.parse(":8080").listen("--listen")
    assert (options["family"], options["dualstack_ipv6"]) == (family, has_ipv6)


def test_an_ipv4_proxy_is_trusted_in_its_ipv6_form_too():
    trusted = ProxyHeadersMiddleware(None, trusted_proxies("10.0.0.0/8, ::1")).trusted_hosts
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "::1", "::ffff:11.0.0.1"]
    assert [address in trusted for address in addresses] == [True, True, True, False]


@pytest.mark.sqlite
@pytest.mark.django_db(transaction=True)
def test_a_full_disk_is_named_in_the_api(client):
    controller = make.Reporter().controller()
    client.force_login(make.user("operator"))
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")  # earlier tests leave free pages
        cursor.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present size
    try:
        for number in range(900):
            body = {"controller": controller.pk, "namespace": f"n{number}", "reason": "é" * 500}
            if (
                response := client.post("/api/v1/pauses/", body, "application/json")
            ).status_code != 201:
                break
    finally:
        connection.close()
    assert (response.status_code, "disk is full" in response.json()["detail"]) == (503, True)
