import pytest

from tests.support import factories as make
from tests.support.pages import Html, text

NO_ENDPOINTS = {"code": "no-endpoints", "message": "The Service has no ready endpoints."}


@pytest.mark.parametrize(
    "calls",
    [
        {"endpoint": f"shop.prod.svc:443{make.VALIDATE}"},
        {"endpoint": f"https://127.0.0.1:9443{make.VALIDATE}"},
        {"endpoint": f"shop.prod.svc:443{make.VALIDATE}/part.2"},
        {"endpoint": f"shop.prod.svc:443/own-server{make.VALIDATE}", "path": make.VALIDATE},
    ],
)
def test_a_served_path_is_listed_once_with_the_entry_that_calls_it(viewer, shop, calls):
    entries = make.cluster_webhooks(
        make.cluster_webhook("mine", ours=True, flags=[NO_ENDPOINTS], **calls),
        make.cluster_webhook("unserved", endpoint="shop.prod.svc:443/old", ours=True),
        make.cluster_webhook("theirs", failure_policy="Ignore"),
    )
    shop.report(cluster_webhooks=entries)
    response = viewer.get("/webhooks/")
    page, others = Html(response, "content").text, Html(response, "cluster").text
    assert page.count(make.VALIDATE) == 1
    assert NO_ENDPOINTS["message"] in text(viewer, "/webhooks/", f"operator-{shop.operator_id}")
    assert Html(response, "summary").text.startswith("No endpoints")
    assert "Called by mine in policy" in page
    assert [name in others for name in ("mine", "unserved", "theirs")] == [False, True, True]
    assert "failurePolicy: Ignore" in others
    assert "Ignore lets it through unchecked" in page


def test_the_first_line_names_the_failing_path_and_leads_to_its_calls(viewer, shop):
    shop.store(make.admission(), make.admission(allowed=False, code=403, denied=True))
    assert text(viewer, "/webhooks/", "summary").endswith("See the 1 denied request")
    shop.store(make.admission(allowed=False, code=500, message="boom"))
    summary = Html(viewer.get("/webhooks/"), "summary")
    assert summary.text.startswith(f"1 of 3 calls failed at {make.VALIDATE} in the last 15 min")
    assert text(viewer, summary.all("a")[0]["href"], "total") == "1"
