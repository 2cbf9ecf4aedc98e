import pytest

from tests.support import factories as make
from tests.support.pages import text

MISSING = {"code": "missing-service", "message": "The Service guard/policy does not exist."}
UNCHECKED = {"code": "unchecked", "message": "It could not be checked."}
NO_OPERATOR = {"controllers": [], "watches": []}


def listing(*flags):
    entries = (make.cluster_webhook(f"hook-{n}", flags=own) for n, own in enumerate(flags))
    return make.cluster_webhooks(*entries)


def test_every_entry_is_listed_the_flagged_first(viewer, shop):
    shop.report(cluster_webhooks=listing([], [MISSING]) | {"omitted": 3})
    listed = text(viewer, "/webhooks/", "cluster")
    assert listed.index("hook-1") < listed.index(MISSING["message"]) < listed.index("hook-0")
    assert "policy.guard.svc:443/validate" in listed
    assert "CREATE, UPDATE pods/v1" in listed
    assert listed.endswith("3 more webhooks left off.")


def test_a_fault_is_one_problem_however_many_entries_and_operators_see_it(viewer):
    for operator in ("shop", "mill"):
        make.Reporter(operator, cluster_webhooks=listing([MISSING], [MISSING], [UNCHECKED]))
    assert text(viewer, "/", "problems").rpartition(" for ")[0] == (
        "error: Missing Service for the webhook configuration policy "
        "The Service guard/policy does not exist. The same applies to 1 more webhook."
    )
    assert text(viewer, "/webhooks/").count("Webhooks in the cluster") == 1


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("forbidden", "may not list the cluster's webhook configurations"),
        ("failing", "could not be listed. the reason"),
        ("unknown", "have not been listed yet"),
    ],
)
def test_not_knowing_is_not_shown_as_having_none(viewer, state, words):
    unlisted = make.cluster_webhooks(state=state, detail="the reason")
    make.Reporter(**NO_OPERATOR, cluster_webhooks=unlisted)
    assert words in text(viewer, "/webhooks/", "cluster")
    assert text(viewer, "/", "verdict").endswith("The cluster's webhooks have not been listed.")
    expected = "waiting" if state == "unknown" else "warning"
    assert viewer.get("/").context["verdict"].state == expected


def test_with_no_operator_the_overview_is_about_the_clusters_webhooks(viewer):
    make.Reporter(**NO_OPERATOR, cluster_webhooks=listing([], []))
    assert (
        text(viewer, "/", "verdict") == "The cluster has 2 webhooks, and nothing needs attention."
    )
    assert "hook-1" in text(viewer, "/", "cluster")
    assert not text(viewer, "/", "figures")


def test_an_operator_that_ran_here_earlier_does_not_change_that(viewer, shop):
    shop.stop()
    make.Reporter("pilothouse", **NO_OPERATOR)
    assert text(viewer, "/", "inspecting").startswith("No operator is loaded")
