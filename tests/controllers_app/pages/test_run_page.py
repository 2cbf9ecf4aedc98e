"""The first line of a run's page, and the Markdown that it offers."""

import time

from controllers_app.models import Reconcile
from tests.support import factories as make
from tests.support.pages import Html, text


def copied(client):
    html = Html(client.get(f"/history/{Reconcile.objects.get().pk}/"), "head")
    return html.all("button")[0]["data-copy"]


def test_the_first_line_says_whether_the_object_has_recovered(viewer, shop):
    now = time.time()
    shop.store(make.reconcile(outcome="timeout", attempt=3, started_at=now - 610))
    url = f"/history/{Reconcile.objects.get().pk}/"
    assert text(viewer, url, "summary") == (
        "This run of widget timed out 10 min ago , on attempt 3. No later run is on record."
    )
    shop.store(*(make.reconcile(started_at=now - 130 - n) for n in range(9)))
    assert text(viewer, url, "summary").endswith("latest run for this name succeeded 2 min ago .")


def test_the_markdown_has_an_absolute_link_and_logs_only_for_those_who_may_read_them(
    viewer, operator, shop
):
    logs = [make.log_line(f"log-secret {n}") for n in range(40)]
    shop.store(make.reconcile(outcome="error", error='"@all"', traceback="tb-secret", logs=logs))
    url = f"http://testserver/history/{Reconcile.objects.get().pk}/"
    short, full = copied(viewer), copied(operator)
    assert short.startswith(
        '### A run of `widget` for Widget `default/one` failed\n\n```\n"@all"\n'
    )
    assert "- `patch_status` Widget `default/one` `status.observedGeneration` (HTTP 200)" in short
    assert short.endswith(f"[Open this run in Pilothouse]({url})")
    assert "secret" not in short
    assert "tb-secret" in full
    assert "**Logs (the last 30 of 40 lines)**\n\n```\nINFO widget: log-secret 10\n" in full
