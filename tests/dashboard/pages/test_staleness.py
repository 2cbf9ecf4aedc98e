"""Old news is never shown as healthy, and its cause is named."""

import pytest

from controllers_app.acknowledging import acknowledge
from controllers_app.models import Finding
from tests.support import factories as make
from tests.support.pages import Html, page_urls, text

TROUBLES = {
    "Manager silent": lambda shop: shop.go_silent(),
    "History is late": lambda shop: shop.fall_behind(),
    "Manager blocked": lambda shop: shop.heartbeat(blocked=True),
    "No manager is running": lambda shop: shop.stop(),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_every_page_names_this_trouble_and_no_other(viewer, shop, trouble):
    shop.store(make.reconcile())
    TROUBLES[trouble](shop)
    assert trouble.replace("History is late", "Late history") in text(viewer, "/", "verdict")
    for url in set(page_urls(shop)) - {"/"}:
        shown = text(viewer, url, "freshness")
        assert [name for name in TROUBLES if name in shown] == [trouble], url


@pytest.mark.parametrize("trouble", TROUBLES)
def test_nothing_that_was_reported_stays_green(viewer, shop, trouble):
    def green():
        controller = f"/controllers/{shop.controller().pk}/"
        parts = [(url, "content") for url in ("/controllers/", controller, "/webhooks/")]
        parts += [("/conflicts/", "content")]
        parts += [("/", "verdict"), ("/", f"cluster-{shop.pk}")]
        return [
            any("tone-ok" in a.get("class", "") for _, a in Html(viewer.get(url), part).elements)
            for url, part in parts
        ]

    shop.report(conflicts=[make.conflict(severity="info")])
    assert all(green())
    TROUBLES[trouble](shop)
    assert not any(green())


def test_a_dead_broker_is_told_from_dead_collectors(viewer, shop):
    shop.fall_behind()
    assert text(viewer, "/", "broker").endswith("ok")
    assert text(viewer, "/", "collectors").endswith("failing")
    shop.heartbeat(broker_error="Connection refused")
    assert text(viewer, "/", "broker").endswith("Connection refused failing")
    assert text(viewer, "/", "collectors").endswith("unknown")
    assert "Redis unreachable" in text(viewer, "/", "problems")


def test_a_silent_replica_casts_no_doubt_while_another_leads(viewer):
    make.Reporter(leader_elect=True).go_silent()
    make.Reporter(leader_elect=True)
    assert not text(viewer, "/controllers/", "freshness")
    assert "warning: Replica silent" in text(viewer, "/", "problems")


def test_the_overview_still_warns_of_a_silence_that_is_acknowledged(viewer, shop):
    shop.go_silent()
    assert not text(viewer, "/", "freshness")
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    assert text(viewer, "/", "freshness").startswith("Manager silent.")
