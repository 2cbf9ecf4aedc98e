"""An object's health in `explain/`, in `pilothouse why` and on its page, from built replies."""

import re
import time
from io import StringIO

import pytest
from django.core.management import call_command

from controllers_app.explain.manager_client import ManagerClient
from controllers_app.models import Reconcile
from pilothouse.reports.explanations import answer
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.page_fixtures import signed_in
from tests.support.pages import Html, object_url, text

pytestmark = pytest.mark.django_db

ONE = {"kind": "widget", "namespace": "default", "name": "one"}
DEPLOYMENT = {"api_version": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"}
POD = {"api_version": "v1", "kind": "Pod", "namespace": "default", "name": "web-1"}
OBSERVED = {**make.WIDGET, "asked": "widgets", "state": "watching", "detail": "", "objects": 1}
OBSERVATION = {"message": "It is only observed.", "converged": False, "owner": None}
RUN_AT = time.time() - 3.5 * 86_400


def entry(health="healthy", controller="widget", **fields):
    lists = ("reasons", "unasked", "conditions", "events", "children", "unchecked")
    empty = {name: [] for name in lists} | {"last_edit": None}
    return {"controller": controller, "health": health, **empty, **fields}


def wrote(**fields):
    usual = {"verb": "apply", "paths": ["spec.replicas"], "changed": True, "run_at": RUN_AT}
    return DEPLOYMENT | usual | fields


def edit(**fields):
    at = time.time() - 130
    return {"at": at, "writer": "kubectl", "paths": ["spec.image"], "runs": 1, "wrote": []} | fields


def condition(status="False", **fields):
    said = {"reason": "NoPods", "message": "No Pod is ready", "changed_at": 2e9}
    return {"type": "Ready", "status": status, **said, **fields}


def event(reason, is_current, message="It failed"):
    seen = {"count": 3, "source": "kubelet", "first_at": RUN_AT, "last_at": RUN_AT}
    return {"object": POD, "reason": reason, "message": message, "is_current": is_current, **seen}


def degraded(words="ImagePullBackOff"):
    """A health with every kind of fact, and with `words` wherever the cluster's text can be."""
    message = f"Deployment default/web → Pod default/web-1: {words}"
    chain = {"object": DEPLOYMENT, "chain": [DEPLOYMENT, POD]}
    child = {**DEPLOYMENT, "health": "degraded", "message": words, "is_watched": True}
    return entry(
        "degraded",
        reasons=[make.reason("child-degraded", message=message, run_at=RUN_AT, **chain)],
        last_edit=edit(writer=words),
        unasked=[wrote(paths=[words])],
        conditions=[condition(message=words)],
        events=[event("Failed", True, words), event("FailedScheduling", False, words)],
        children=[child],
        unchecked=[f"Not checked: {words}"],
    )


@pytest.fixture
def shop():
    owns = make.watched_kind(api_version="apps/v1", kind="Deployment", relation="owns")
    reporter = make.Reporter(controllers=[make.controller(watches=[owns])], judged=[make.judged()])
    reporter.store(
        make.reconcile(started_at=RUN_AT, triggers=[], writes=[make.write(**DEPLOYMENT)])
    )
    return reporter


@pytest.fixture
def reply(monkeypatch):
    """Return a function that sets a manager's reply. Until it is called, no manager answers."""
    replies = {}

    def ask(self, operator_ids, *question):
        return {pk: replies[pk] for pk in operator_ids if pk in replies}

    def set_reply(manager, *health, **fields):
        idle = [answer("widget", "idle", "No run is due.")]
        usual = {"exists": True, "answers": idle, "objects": [], "observation": None}
        replies[manager.operator_id] = usual | {"health": list(health)} | fields

    monkeypatch.setattr(ManagerClient, "ask", ask)
    return set_reply


@pytest.fixture
def api(reply):
    return Api(make.user("asker", "viewer"))


@pytest.fixture
def browser(reply):
    return signed_in(make.user("viewer"))


def why(*arguments):
    call_command("why", *(arguments or ["widget/one"]), "-n", "default", stdout=(out := StringIO()))
    return out.getvalue()


def test_an_answer_has_the_health_with_times_and_the_ids_of_runs(api, shop, reply):
    reply(shop, degraded() | {"last_edit": edit(at=2e9, wrote=[wrote(), wrote(run_at=5)])})
    found, run = api.read("explain/", **ONE), Reconcile.objects.get().pk
    (item,) = found["results"]
    assert (found["health"], item["health"], item["state"]) == ("degraded", "degraded", "idle")
    assert found["reasons"] == item["reasons"]
    (reason,) = item["reasons"]
    assert (reason["chain"], reason["run"]) == ([DEPLOYMENT, POD], run)
    assert [each["run"] for each in item["last_edit"]["wrote"] + item["unasked"]] == [
        run,
        None,
        run,
    ]
    assert item["last_edit"]["at"] == item["conditions"][0]["changed_at"] == "2033-05-18T03:33:20Z"
    assert [each["is_current"] for each in item["events"]] == [True, False]
    assert item["children"][0]["health"] == "degraded"
    assert item["message"].endswith("ended in success. Even so, the object is degraded.")


def test_an_object_that_does_not_exist_has_no_health_whatever_is_stored(api, shop, reply):
    shop.store(make.health("degraded", reasons=[make.reason()]))
    reply(shop, exists=False, answers=[answer("widget", "not-found")])
    found = api.read("explain/", **ONE)
    assert [(each["health"], each["reasons"]) for each in (found, *found["results"])] == [
        (None, [])
    ] * 2


def test_a_child_has_its_own_health(api, shop, reply):
    owner = {**make.OBJECT, "state": "idle", "message": ""}
    reply(shop, entry("progressing", ""), answers=[answer("widget", "owned", owner=owner)])
    found = api.read("explain/", kind="deployment", namespace="default", name="web")
    assert (found["health"], found["results"][0]["health"]) == ("progressing", "progressing")


def test_the_overall_health_is_the_worst_and_has_each_reason_once(api, shop, reply):
    waiting = make.reason("waiting", health="progressing", message="It waits.")
    observer = make.Reporter("observer", controllers=[], observed=[OBSERVED])
    reply(shop, entry("progressing", reasons=[waiting]))
    seen = entry("degraded", "", reasons=[make.reason(), waiting], conditions=[condition()])
    reply(observer, seen, answers=[], observation=OBSERVATION)
    found = api.read("explain/", **ONE)
    assert (found["health"], found["results"][0]["health"]) == ("degraded", "progressing")
    assert [each["code"] for each in found["reasons"]] == ["not-ready", "waiting"]
    assert found["observation"]["conditions"][0]["reason"] == "NoPods"
    assert api.read("explain/", **ONE, operator="shop")["health"] == "progressing"


def test_with_no_answer_the_stored_health_holds_until_the_manager_is_silent(api, browser, shop):
    facts = {
        "last_edit": edit(),
        "unasked": [wrote()],
        "children": [],
        "failures": [],
        "revision": "",
    }
    shop.store(make.health("degraded", reasons=[make.reason(run_at=RUN_AT)], facts=facts))
    (item,) = api.rows("explain/", **ONE)
    assert (item["live"], item["health"]) == (False, "degraded")
    assert item["reasons"][0]["run"] == item["unasked"][0]["run"] == Reconcile.objects.get().pk

    shop.go_silent()
    (item,) = api.rows("explain/", **ONE)
    assert (item["health"], item["reasons"]) == ("unknown", [])
    assert item["last_edit"]["paths"] == ["spec.image"]
    assert text(browser, object_url(), "health").startswith("Unknown The manager is silent")


def test_an_observed_object_with_no_recorded_change_is_unknown_once_its_observer_is_silent(api):
    kinds = [{**make.WIDGET, "plural": "widgets", "aliases": [], "namespaced": True}]
    observer = make.Reporter(
        controllers=[], observed=[OBSERVED], kinds=kinds, judged=[make.judged("")]
    )
    observer.store(make.health(controller=""))
    assert api.read("explain/", **ONE)["observation"]["health"] == "healthy"
    observer.go_silent()
    assert api.read("explain/", **ONE)["observation"]["health"] == "unknown"


def test_grants_hide_the_health_that_another_operator_gives(shop, reply):
    other = make.Reporter("other", judged=[make.judged()])
    other.store(make.health("degraded", reasons=[make.reason(message="their secret")]))
    reply(shop, entry())
    assert Api(make.user("asker", "viewer")).read("explain/", **ONE)["health"] == "degraded"
    user = make.grantee(shop="viewer")
    found = Api(user).read("explain/", **ONE)
    assert found["health"] == "healthy"
    assert "their secret" not in str(found) + text(signed_in(user), object_url())


def test_across_clusters_each_answer_has_its_own_health_and_there_is_no_overall_one(
    api, browser, reply
):
    reply(make.Reporter(on=make.cluster("east")), entry())
    reply(make.Reporter(on=make.cluster("west")), degraded())
    found = api.read("explain/", **ONE)
    assert (found["health"], found["reasons"]) == (None, [])
    healths = {each["cluster"]: each["health"] for each in found["results"]}
    assert healths == {"east": "healthy", "west": "degraded"}
    assert "ImagePullBackOff" in text(browser, object_url(), "answers")
    assert "Widget default/one in shop@west/widget is degraded" in why()
    assert api.read("explain/", **ONE, cluster="west")["health"] == "degraded"


def test_why_opens_with_the_health_and_ends_with_the_state(shop, reply):
    health = degraded() | {"last_edit": edit()}
    health["reasons"][0]["since"] = RUN_AT
    reply(shop, health)
    assert why().splitlines()[:10] == [
        "Widget default/one is degraded",
        "  child-degraded, for 3 d: Deployment default/web → Pod default/web-1: ImagePullBackOff",
        "",
        "  spec.image was edited 2 min ago by kubectl. One run followed, and wrote nothing.",
        "  Runs made these changes although nobody had edited the object:",
        "    changed Deployment default/web 3 d ago: ImagePullBackOff",
        "",
        "  Not checked: ImagePullBackOff",
        "",
        "Widget default/one in widget: idle",
    ]


def test_why_says_which_of_several_controllers_made_a_change(reply):
    names = "widget", "backup", "audit", "idle"
    shop = make.Reporter(controllers=[make.controller(name) for name in names])
    reply(
        shop,
        entry(unasked=[wrote(verb="deletecollection", name="", paths=[])]),
        *(entry(controller=name, last_edit=edit()) for name in ("backup", "audit")),
        entry(controller="idle"),
        answers=[answer(name, "idle", "No run is due.") for name in names],
    )
    assert set(why().split("\n\n")[1:-1]) == {
        "  In widget:\n"
        "  Runs made these changes although nobody had edited the object:\n"
        "    deleted a collection of Deployments in default 3 d ago",
        "  In audit, backup:\n"
        "  spec.image was edited 2 min ago by kubectl. One run followed, and wrote nothing.",
    }


def test_why_gives_the_health_of_an_observed_object(reply):
    kinds = [{**make.WIDGET, "plural": "widgets", "aliases": [], "namespaced": True}]
    observer = make.Reporter(controllers=[], observed=[OBSERVED], kinds=kinds)
    reply(observer, degraded() | {"controller": ""}, answers=[], observation=OBSERVATION)
    assert why().startswith("Widget default/one is degraded\n  child-degraded")


def test_why_on_a_child_leaves_out_controllers_that_only_watch_its_kind(reply):
    owns = [make.watched_kind(api_version="apps/v1", kind="Deployment", relation="owns")]
    shop = make.Reporter(
        controllers=[make.controller(n, watches=owns) for n in ("widget", "other")]
    )
    unrelated = answer("other", "not-owned", "It has no owner reference to a Widget.")
    owned = answer("widget", "owned", owner={**make.OBJECT, "state": "idle", "message": ""})
    reply(shop, answers=[owned, unrelated])
    assert (
        why("deployment/web")
        == "Deployment default/web in widget: owned\n  No run of it is on record.\n"
    )
    reply(shop, answers=[unrelated])
    assert "in other: not-owned\n  It has no owner reference" in why("deployment/web")


def test_the_clusters_text_stays_text(browser, shop, reply):
    reply(shop, degraded("<blink>\x1b[2J\u202e"))
    printed = why()
    assert ("\x1b" in printed, "\u202e" in printed, r"\x1b[2J" in printed) == (False, False, True)
    page = Html(browser.get(object_url()))
    assert (page.all("blink"), page.text.count("<blink>")) == ([], 8)


def test_the_answer_is_copied_as_markdown_in_which_the_clusters_text_is_code(browser, shop, reply):
    words = "@channel [a](http://b) *c*"
    reply(shop, degraded(words), answers=[answer("widget", "given-up", words, fix="Edit it.")])
    (button,) = Html(browser.get(object_url()), "head").all("button")
    copied = button["data-copy"]
    assert copied.startswith("### `Widget default/one` is degraded\n")
    assert f"```\nDeployment default/web → Pod default/web-1: {words}\n```" in copied
    assert "**Given-up in the controller `shop/widget`**" in copied
    assert copied.endswith(f"[Open in Pilothouse](http://testserver{object_url()})")
    outside_code = re.sub(r"(`+).+?\1", "", copied, flags=re.DOTALL)
    assert [each for each in words.split() if each in outside_code] == []


def test_the_page_opens_with_the_chain_to_the_cause(browser, shop, reply):
    reply(shop, degraded())
    response = browser.get(object_url())
    reasons = Html(response, "reasons")
    assert "Deployment default/web → Pod default/web-1 ImagePullBackOff" in reasons.text
    # Nothing watches Pods, so the Pod's page would have nothing to say.
    assert [link["href"] for link in reasons.all("a")] == [
        object_url(**DEPLOYMENT),
        f"/history/{Reconcile.objects.get().pk}/",
    ]
    assert not Html(response, "answers").all("span", **{"class": "badge tone-ok"})
    assert "Ready is False" in Html(response, "conditions").text
    assert "FailedScheduling" in Html(response, "past-events").text
    children = Html(response, "children").text
    assert children.count("Deployment default/web") == 1
    assert children.endswith("written 3 d ago degraded")


def test_the_page_does_not_repeat_a_reason_as_a_finding_or_an_event_many_times(
    browser, shop, reply
):
    shop.report(findings=[make.finding("degraded", key="a"), make.finding("hot-loop", key="b")])
    events = [event("Failed", True, "The newest"), event("Failed", True, "An older one")]
    reply(shop, degraded() | {"events": events})
    response = browser.get(object_url())
    assert Html(response, "health-findings").text == "Finding: Degraded objects in widget"
    assert "Degraded" not in Html(response, "findings").text
    assert "Hot loop" in Html(response, "findings").text
    shown = Html(response, "events").text
    assert ("\N{MULTIPLICATION SIGN}6" in shown, "older" in shown) == (True, False)


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"runs": 0, "writer": None}, "by an unknown writer. No run has followed."),
        ({"paths": ["spec.a", "spec.b"]}, "spec.a and spec.b were edited 2 min ago by kubectl."),
        (
            {"runs": 2, "wrote": [wrote(verb="create"), wrote()]},
            "2 runs followed, and wrote to 1 object. Created Deployment default/web",
        ),
        ({"wrote": [wrote(changed=None)]}, "May have changed Deployment default/web"),
        ({"wrote": [wrote(verb="create_eviction", **POD)]}, "Evicted Pod default/web-1"),
        (
            {"wrote": [wrote(verb="create_binding", **POD)]},
            "Created a binding for Pod default/web-1",
        ),
        (
            {"wrote": [wrote(verb="deletecollection", name="")]},
            "wrote to at least 1 object. Deleted a collection of Deployments in default",
        ),
        ({"wrote": [wrote(verb="deletecollection", kind="Endpoints")]}, "of Endpoints in default"),
        ({"wrote": [wrote(), wrote(verb="deletecollection", name="")]}, "at least 1 object."),
        ({"wrote": [wrote(name=str(n)) for n in range(20)]}, "wrote to at least 20 objects."),
    ],
)
def test_the_last_edit_is_put_in_words(browser, shop, reply, fields, says):
    reply(shop, entry(last_edit=edit(**fields)))
    assert says in text(browser, object_url(), "last-edit")


def test_the_conditions_of_an_observed_object_are_shown_over_time(api, browser, shop):
    now = time.time()
    shop.store(
        make.change(at=now - 3, conditions=[condition()]),
        make.change(at=now - 2),
        make.change(at=now - 1, conditions=[condition("True", reason="", message="")]),
    )
    timeline = text(browser, object_url(), "timeline")
    assert timeline.index("Ready is True") < timeline.index("Ready is False (NoPods): No Pod is")
    assert [len(each["conditions"]) for each in api.rows("changes/")] == [1, 0, 1]
    (found,) = api.rows("changes/", q="nopods")
    assert found["conditions"] == [condition(changed_at="2033-05-18T03:33:20Z")]
