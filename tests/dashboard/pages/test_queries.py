import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.accounts.tokens import create_token
from tests.support.pages import busy_operator, freeze_time, page_urls

pytestmark = pytest.mark.usefixtures("no_checks_on_reads")


def count_queries(client, urls):
    counts = []
    for url in urls:
        with CaptureQueriesContext(connection) as queries:
            assert client.get(url).status_code == 200
        counts.append(len(queries))
    return counts


def test_no_page_makes_more_queries_for_more_rows(superuser, monkeypatch):
    freeze_time(monkeypatch)
    lists = [f"/admin/{m._meta.app_label}/{m._meta.model_name}/" for m in admin.site._registry]
    create_token(superuser.user, "first", by="root")
    urls = [*page_urls(busy_operator("small", rows=2)), *lists]
    few = count_queries(superuser, urls)

    for name in ("large", "larger"):
        create_token(superuser.user, name, by="root")
        large = busy_operator(name, rows=8)
    many = count_queries(superuser, [*page_urls(large), *lists])

    assert dict(zip(urls, many, strict=True)) == dict(zip(urls, few, strict=True))
