from typing import get_args

import pytest

from controllers_app import actions, finding_codes
from controllers_app.acknowledging import acknowledge
from controllers_app.models import Finding
from pilothouse.reports.findings import FindingCode
from tests.support import factories as make
from tests.support.pages import Html, object_url, text


def url_of(code):
    return f"/findings/{Finding.objects.get(code=code).pk}/"


def tab(client):
    badges = Html(client.get("/audit/")).all("span")
    tone = next(span["class"] for span in badges if "tab-count" in span.get("class", ""))
    return text(client, "/audit/", None).partition("Overview ")[2].partition(" Controllers")[
        0
    ], tone


def test_every_code_has_words():
    assert finding_codes.CODES.keys() >= {*get_args(FindingCode)}


def test_the_list_has_errors_then_warnings_then_what_is_over(viewer, shop):
    found = [make.finding("failing", severity="error", since=1e9), make.finding()]
    shop.report(findings=[*found, make.finding("field-fight")])
    shop.report(findings=found)
    now = text(viewer, "/findings/", "open")
    assert now.index("error: Failing reconciles in widget") < now.index("warning: Hot loop in")
    assert "Field fight" not in now
    assert "resolved: Field fight over status.checkedAt" in text(viewer, "/findings/", "resolved")
    assert tab(viewer) == ("Findings 2", "tab-count tone-error")

    assert "Failing" not in text(viewer, "/findings/", "open", code="hot-loop")
    assert not text(viewer, "/findings/", "resolved", code="hot-loop")


def test_resolved_findings_are_paged(viewer, shop):
    shop.report(findings=[make.finding(key=str(n)) for n in range(52)])
    shop.report(findings=[])
    (older,) = Html(viewer.get("/findings/")).all("a", rel="next")
    assert text(viewer, f"/findings/{older['href']}", "resolved").count("Hot loop") == 2


def test_one_cause_over_many_objects_is_one_line_with_a_count(viewer, shop):
    objects = [("prod", f"w{n}") for n in range(1000)]
    shop.report(findings=[make.finding(objects=objects, count=1500)])
    assert "Hot loop in widget 1,500 objects" in text(viewer, "/findings/", "open")
    assert "Showing 100 of 1,500 objects" in text(viewer, url_of("hot-loop"), "objects")
    assert "Hot loop" in text(viewer, object_url("w999", namespace="prod"), "findings")


def test_a_finding_shows_its_evidence_and_its_fix(viewer, shop):
    shop.store(make.reconcile(), make.reconcile(name="bystander"))
    shop.report(findings=[make.finding()])
    url = url_of("hot-loop")
    assert text(viewer, url, "seen").endswith("Field status.checkedAt Writer shop/widget")
    assert Html(viewer.get(url), "fix").all("code")
    assert Html(viewer.get(url), "objects").all("a", href=object_url())
    everything = Html(viewer.get(url), "runs").all("a")[0]["href"]
    for runs in (text(viewer, url, "runs"), text(viewer, everything)):
        assert "default/one" in runs
        assert "bystander" not in runs


def test_a_pause_that_holds_it_is_shown_with_who_and_why(viewer, shop):
    pause, _ = actions.pause(shop.controller(), by="ada", reason="migration")
    shop.acknowledge()
    shop.report(findings=[make.finding("stuck-deletion", pauses=[pause.pk])])
    url, notice = url_of("stuck-deletion"), f"pause-notice-{pause.pk}"
    assert "Paused in widget, for every object. “migration” By ada" in text(viewer, url, notice)
    actions.resume(pause, by="bob")
    assert "has ended. ada paused widget: “migration”" in text(viewer, url, notice)


def test_a_stack_is_kept_from_viewers_and_a_rule_is_not(viewer, operator, shop):
    stack = make.finding("slow-reconcile", snippet="stack-secret")
    shop.report(findings=[stack, make.finding("watch-failing", snippet="verbs: [watch]")])
    page = url_of("slow-reconcile")
    for url in (page, f"/admin/controllers_app/finding/{page.split('/')[2]}/change/"):
        assert b"stack-secret" in operator.get(url).content
        assert b"stack-secret" not in viewer.get(url).content
    assert "verbs: [watch]" in text(viewer, url_of("watch-failing"), "fix")


def test_a_finding_shows_where_it_belongs_and_nowhere_else(viewer, shop):
    drift = make.finding("webhook-drift", controllers=[], objects=[], webhook=make.VALIDATE)
    controllers = [make.controller(), make.controller("other")]
    shop.report(controllers=controllers, findings=[make.finding(), drift])
    make.Reporter("mill", findings=[make.finding("failing", objects=[("default", "two")])])

    def shown(url):
        rows = Html(viewer.get(url), "findings").all("a", **{"class": "row-title row-link"})
        return [row["href"] for row in rows]

    assert shown(f"/controllers/{shop.controller().pk}/") == [url_of("hot-loop")]
    assert shown(object_url()) == [url_of("hot-loop")]
    assert shown("/webhooks/") == [url_of("webhook-drift")]
    assert shown(f"/controllers/{shop.controller('other').pk}/") == []
    for other in ({"kind": "Gadget"}, {"namespace": ""}, {"name": "on"}):
        assert shown(object_url(**other)) == []
    assert "Hot loop" in text(viewer, "/controllers/", f"controller-{shop.controller().pk}")


def test_once_resolved_it_stays_only_with_its_object(viewer, shop):
    shop.report(findings=[make.finding()])
    shop.report(findings=[])
    assert not text(viewer, "/", "problems")
    assert not text(viewer, f"/controllers/{shop.controller().pk}/", "findings")
    assert "resolved: Hot loop" in text(viewer, object_url(), "findings")
    assert text(viewer, url_of("hot-loop"), "standing").startswith("Resolved")


def test_what_no_manager_confirms_is_grey(viewer, shop):
    shop.report(findings=[make.finding(severity="error")])
    make.age_findings(120)
    assert "(shop), last seen 2 min ago, affecting" in text(viewer, "/", "verdict")
    assert "unconfirmed last seen 2 min ago" in text(viewer, "/findings/", "open")
    assert text(viewer, url_of("hot-loop"), "standing").startswith("Last seen 2 min ago")
    assert tab(viewer) == ("Findings 1", "tab-count ")


@pytest.mark.parametrize("how", ["go_silent", "fall_behind", "stop"])
def test_an_empty_list_is_no_all_clear_without_fresh_reports(viewer, shop, how):
    getattr(shop, how)()
    assert "Nothing newer is known" in text(viewer, "/findings/", "open", code="hot-loop")


def test_a_row_has_the_first_line_of_a_message_and_the_page_all(viewer, shop):
    shop.report(findings=[make.finding(message="In short.\nAt length.")])
    for url in ("/", "/findings/"):
        assert "In short." in text(viewer, url)
        assert "At length." not in text(viewer, url)
    assert "In short. At length." in text(viewer, f"/findings/{Finding.objects.get().pk}/")


def test_acknowledged_findings_are_listed_apart_and_empty_kinds_are_not_offered(viewer, shop):
    shop.report(findings=[make.finding(), make.finding("failing")])
    acknowledge(Finding.objects.get(code="failing"), by="ada", reason="known")
    assert text(viewer, "/findings/", "open").startswith("Need attention 1 warning: Hot loop")
    assert "Failing reconciles" in text(viewer, "/findings/", "acknowledged")
    assert text(viewer, "/findings/", "codes") == "Open now All 2 Hot loop 1 Failing reconciles 1"
    assert tab(viewer)[0] == "Findings 1"


def test_the_list_can_be_narrowed_to_one_operator(viewer, shop):
    shop.report(findings=[make.finding()])
    make.Reporter("mill", findings=[make.finding("failing")])
    shown = text(viewer, "/findings/", "open", operator="mill")
    assert ("Failing reconciles" in shown, "Hot loop" in shown) == (True, False)


def test_a_finding_of_the_dashboard_leads_to_the_next_step(viewer, shop):
    shop.report(conflicts=[make.conflict()])
    viewer.get("/")
    (button,) = Html(viewer.get(url_of("conflict"))).all("a", id="next-step")
    assert button["href"].startswith("/conflicts/#conflict-")


def test_a_finding_is_copied_as_markdown_without_its_stack(operator, shop):
    said = {"message": "@here\n```\nstuck", "snippet": "File secret.py", "count": 3}
    shop.report(findings=[make.finding("slow-reconcile", **said)])
    url = url_of("slow-reconcile")
    (copied,) = (a["data-copy"] for _, a in Html(operator.get(url)).elements if "data-copy" in a)
    assert copied.startswith("### Slow reconcile in widget\n\n- Severity: warning\n")
    assert "```\n@here\n" in copied
    assert copied.count("```") == 2
    assert "- Widget `default/one`\n- and 2 more" in copied
    assert "secret.py" not in copied
    assert copied.endswith(f"(http://testserver{url})")


@pytest.mark.parametrize(("names", "button"), [("a", "Reconcile now"), ("ab", "Reconcile all")])
def test_a_failure_can_be_retried_or_paused_from_its_finding(operator, shop, names, button):
    shop.report(findings=[make.finding("failing", objects=[("prod", name) for name in names])])
    buttons = f"actions-{shop.controller().pk}"
    assert text(operator, url_of("failing"), buttons) == f"widget {button} Pause"
    shop.report(findings=[])
    assert not text(operator, url_of("failing"), buttons)


def test_findings_that_began_together_keep_one_order(shop):
    shop.report(findings=[make.finding(code, since=1e9) for code in ("hot-loop", "failing")])
    ids = [finding.pk for finding in Finding.objects.worst_first()]
    assert len(ids) == 2
    assert ids == sorted(ids, reverse=True)
