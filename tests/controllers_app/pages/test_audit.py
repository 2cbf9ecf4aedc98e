import pytest

from controllers_app import actions
from controllers_app.models import AuditEntry
from tests.support.pages import HTMX, Html


@pytest.fixture(autouse=True)
def entries(shop):
    pause, _ = actions.pause(shop.controller(), by="ann", reason="Database migration")
    actions.resume(pause, by="bob")
    AuditEntry.objects.create(action="create-token", by="cy", target="token “100%” of cy")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("", "cy bob ann"),
        ("by:ann", "ann"),
        ("action:pause,resume", "bob ann"),
        ("-controller:widget", "cy"),
        ("-operator:shop", "cy"),
        ('"database MIGRATION"', "ann"),
        ("widget bob since:1h", "bob"),
        ("%", "cy"),
        ("until:1h", ""),
    ],
)
def test_the_audit_log_is_searched_in_the_search_language(viewer, query, found):
    entries = viewer.get("/audit/", {"q": query}).context["entries"]
    assert [entry.by for entry in entries] == found.split()


def test_a_topic_keeps_the_search(viewer):
    response = viewer.get("/audit/", {"q": "-by:ann", "topic": "pauses"})
    assert [entry.by for entry in response.context["entries"]] == ["bob"]
    assert Html(response).all("a", href="?q=-by%3Aann&topic=access")


@pytest.mark.parametrize(
    ("query", "said"), [("action:pase", "Did you mean pause?"), ("a\0", "NUL"), ("since:x", "'x'")]
)
def test_a_mistake_is_explained_and_does_not_fail_a_refresh(viewer, query, said):
    response = viewer.get("/audit/", {"q": query})
    assert response.status_code == 400
    assert said in Html(response, "mistake").text
    assert viewer.get("/audit/", {"q": query}, headers=HTMX).status_code == 200


def test_actions_are_suggested(viewer):
    headers = HTMX | {"HX-Target": "suggestions"}
    options = Html(viewer.get("/audit/", {"q": "action:pa"}, headers=headers)).all("li")
    assert [each["data-query"] for each in options] == ["action:pause "]
