"""The list of objects, and the ways of naming one."""

import time

import pytest

from controllers_app.models import RelatedObject, TrackedObject
from dashboard.collection import retention
from tests.support import factories as make
from tests.support.api_fixtures import Api

pytestmark = pytest.mark.django_db

SERVICES = [
    {
        "api_version": version,
        "kind": "Service",
        "plural": "services",
        "aliases": [short],
        "namespaced": True,
    }
    for version, short in (("v1", "svc"), ("serving.example.com/v1", "ksvc"))
]
WIDGETS = {**make.WIDGET, "plural": "widgets", "aliases": ["wd"], "namespaced": True}


def test_objects_are_listed_as_of_their_last_runs(viewer, shop):
    shop.store(make.reconcile(name="mended", started_at=2000), make.reconcile(name="well"))
    shop.store(  # a batch that was overtaken
        make.reconcile(name="mended", outcome="error", started_at=1000),
        make.reconcile(name="sick", outcome="error", error="boom", next_at=2_000_000_000),
        make.reconcile(
            name="deleted", absent=True, triggers=[make.trigger(name="deleted", type="deleted")]
        ),
        make.reconcile(
            name="left", absent=True, triggers=[make.trigger(name="left", type="deselected")]
        ),
    )
    shop.report(findings=[make.finding("failing", objects=[("default", "sick")])])

    rows, page = [], viewer.read("objects/", page_size=2)
    while rows.extend(page["results"]) or page["next"]:
        page = viewer.get(page["next"]).json()
    assert [(row["name"], row["failing"], row["gone"]) for row in rows] == [
        ("mended", False, None),
        ("sick", True, None),
        ("well", False, None),
        ("deleted", False, "deleted"),
        ("left", False, "deselected"),
    ]
    sick = rows[1]
    assert (sick["last_outcome"], sick["next_at"]) == ("error", "2033-05-18T03:33:20Z")
    assert sick["last_run"]["id"] == viewer.rows("reconciles/", name="sick")[0]["id"]
    assert sick["findings"] == [viewer.rows("findings/", kind="Widget")[0]["id"]]
    assert [row["name"] for row in viewer.rows("objects/", gone="false", failing="false")] == [
        "mended",
        "well",
    ]
    assert viewer.get("/api/v1/objects/", {"cursor": "WzFd"}).status_code == 400


def test_objects_age_out_with_their_runs_and_under_the_cap(shop, settings):
    child = make.write(kind="ConfigMap", api_version="v1", verb="apply")
    shop.store(make.reconcile(name="old", started_at=1000, writes=[child], triggers=[]))
    shop.store(*(make.reconcile(name=name, writes=[child], triggers=[]) for name in "abc"))
    list(retention.prune())
    assert (TrackedObject.objects.count(), RelatedObject.objects.count()) == (3, 3)
    settings.MAX_RECORDS = 1
    list(retention.prune())
    assert (TrackedObject.objects.get().name, RelatedObject.objects.get().owner_name) == (
        "c",
        "c",
    )


@pytest.mark.parametrize(
    "kind", ["Widget", "WIDGETS", "wd", "widgets.example.com", "widget.v1.example.com"]
)
def test_a_kind_is_taken_as_kubectl_takes_it(viewer, shop, kind):
    shop.report(kinds=[WIDGETS])
    shop.store(make.reconcile(namespace="prod"))
    (answer,) = viewer.rows("explain/", kind=kind, name="one")
    assert (answer["kind"], answer["namespace"], answer["live"]) == ("Widget", "prod", False)


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ({"kind": "widgit"}, "Did you mean Widget (widgets.example.com)?"),
        ({"kind": "pod"}, "The known kinds are: Service, Widget."),
        ({"kind": "service"}, "Say which: services.serving.example.com, services.v1."),
        ({"api_version": "other.io/v1"}, "in other.io/v1. Did you mean Widget"),
        ({"name": "twice"}, "There is a Widget twice in a and b. Say which."),
        ({"name": "a/b"}, "Give the namespace separately"),
        ({"name": "x" * 254}, "the limit is 253"),
        ({"name": ""}, "A name is required"),
        ({"kind": ""}, "A kind is required"),
        ({"namespace": "No Such"}, "not the name of a namespace"),
        ({"operator": "shap"}, "Did you mean shop?"),
        ({"nme": "one"}, "Did you mean name?"),
    ],
)
def test_a_mistaken_question_is_named(viewer, shop, query, says):
    shop.report(kinds=SERVICES)
    shop.store(*(make.reconcile(name="twice", namespace=each) for each in "ab"))
    response = viewer.get("/api/v1/explain/", {"kind": "widget", "name": "one"} | query)
    assert (response.status_code, says in response.json()["detail"]) == (400, True), (
        response.content
    )


@pytest.mark.parametrize(
    "query", [{"kind": "services.v1"}, {"kind": "svc"}, {"kind": "service", "api_version": "v1"}]
)
def test_one_of_two_namesakes_can_be_picked(viewer, query):
    owns = [make.watched_kind(api_version="v1", kind="Service", relation="owns")]
    make.Reporter(kinds=SERVICES, controllers=[make.controller(watches=owns)])
    assert [each["api_version"] for each in viewer.rows("explain/", name="one", **query)] == ["v1"]


@pytest.mark.parametrize("together", [True, False])
def test_whether_an_object_is_gone_follows_what_its_runs_found(viewer, shop, together):
    def run(name, at, *types, **fields):
        triggers = [make.trigger(name=name, type=each) for each in types]
        return make.reconcile(name=name, started_at=time.time() + at, triggers=triggers, **fields)

    runs = [
        run("replaced", 0, "created", "deleted", absent=False),
        run("terminating", 0, "updated", outcome="gone", absent=False),
        run("deleted", 0, "deleted", absent=True),
        run("deleted", 1, "requeue", absent=True),
        run("never", 0, "manual", absent=True),
    ]
    for batch in [runs] if together else [[each] for each in runs]:
        shop.store(*batch)
    gone = {row["name"]: row["gone"] for row in viewer.rows("objects/")}
    assert gone == {"replaced": None, "terminating": None, "deleted": "deleted", "never": "absent"}
    assert (
        "had been deleted"
        in viewer.rows("explain/", kind="widget", name="deleted", namespace="default")[0]["message"]
    )


def test_a_failing_object_that_was_deleted_during_a_restart_is_gone(viewer, shop):
    shop.store(make.reconcile(outcome="error", started_at=time.time() - 60, next_at=2e9))
    shop.store(make.health(name=""))  # The next manager has judged every object that exists.
    (row,) = viewer.rows("objects/", failing="false")
    assert (row["gone"], row["failing"], viewer.rows("objects/", failing="true")) == (
        "absent",
        False,
        [],
    )
    (answer,) = viewer.rows("explain/", kind="widget", name="one")
    assert answer["state"] == "not-found"


def test_a_findings_runs_are_those_of_all_its_objects_and_no_others(viewer, shop):
    keys = [(f"team-{number}", f"site-{number}") for number in range(50)]
    others = [("team-1", "site-2"), ("default", "one")]
    shop.store(*(make.reconcile(namespace=ns, name=n, outcome="error") for ns, n in keys + others))
    shop.report(findings=[make.finding("failing", objects=keys)])
    (finding,) = viewer.rows("findings/", code="failing")
    runs = viewer.get(finding["runs"] + "&page_size=100").json()["results"]
    assert sorted((run["namespace"], run["name"]) for run in runs) == sorted(keys)
    outsider = Api(make.grantee(other="viewer"))
    for client, wrong in ((viewer, "x"), (viewer, "9" * 30), (outsider, finding["id"])):
        response = client.get("/api/v1/reconciles/", {"finding": wrong})
        assert "No finding has the id" in response.json()["detail"]
