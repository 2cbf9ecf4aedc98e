"""The box that finds an object, and the pages of owners and children."""

import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support import factories as make
from tests.support.pages import object_url, text

pytestmark = pytest.mark.django_db

CONFIG_MAP = {"api_version": "v1", "kind": "ConfigMap"}
KINDS = [
    {**make.WIDGET, "plural": "widgets", "aliases": [], "namespaced": True},
    {**CONFIG_MAP, "plural": "configmaps", "aliases": ["cm"], "namespaced": True},
]


def apply(name, **fields):
    return (
        make.write(**CONFIG_MAP, verb="apply", name=name, paths=["data.size"], changed=True)
        | fields
    )


@pytest.fixture
def shop(shop):
    shop.report(kinds=KINDS)
    shop.store(
        make.reconcile(
            name="blue",
            namespace="prod",
            writes=[apply(n, namespace="prod") for n in ("blue", "extra")],
        ),
        *(make.reconcile(name="twice", namespace=each) for each in "ab"),
        make.admission(name="refused"),
    )
    return shop


@pytest.mark.parametrize(
    ("typed", "reached"),
    [
        *(
            (each, "Widget prod/blue")
            for each in ("blue", " Blue ", "widgets/blue", "prod/blue", "Widget prod/blue")
        ),
        ("cm/blue", "ConfigMap prod/blue"),
        ("extra", "ConfigMap prod/extra"),
        ("widget twice -n b", "Widget b/twice"),
        ("a/widget/twice", "Widget a/twice"),
        ("refused", "Widget default/refused"),
        ("widget/nothing", "Widget default/nothing"),
    ],
)
def test_a_name_leads_to_its_object(viewer, shop, typed, reached):
    place = urlsplit(viewer.get("/find/", {"q": typed})["Location"])
    assert (place.path, "{kind} {namespace}/{name}".format(**dict(parse_qsl(place.query)))) == (
        "/object/",
        reached,
    )


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("twice", "Widget a/twice example.com/v1 unknown Widget b/twice"),
        ("bleu", "Similar names Widget prod/blue"),
        ("widgit/blue", "Did you mean Widget"),
        ("zzz", "No object has a similar name"),
    ],
)
def test_a_name_that_is_not_one_objects_gets_the_choices(viewer, shop, typed, says):
    assert says in text(viewer, "/find/", q=typed)


@pytest.mark.parametrize("is_child_observed", [False, True])
def test_a_deleted_object_is_found_before_its_child_of_the_same_name(
    viewer, shop, is_child_observed
):
    blue = {"name": "blue", "namespace": "prod"}
    deletion = make.trigger(**blue, type="deleted")
    shop.store(make.reconcile(**blue, absent=True, triggers=[deletion], writes=[]))
    if is_child_observed:
        shop.store(make.health(controller="", **CONFIG_MAP, **blue))
    assert viewer.get("/find/", {"q": "blue"})["Location"] == object_url(**blue)
    assert viewer.get("/find/", {"q": "cm/blue"})["Location"] == object_url(**blue, **CONFIG_MAP)


def test_other_text_goes_on_to_the_history_or_is_refused(viewer, shop):
    assert viewer.get("/find/", {"q": "outcome:error since:1h"})["Location"].startswith(
        "/history/?q="
    )
    assert viewer.get("/find/", {"q": " / "})["Location"] == "/objects/"
    assert [viewer.get("/find/", {"q": each}).status_code for each in ("a\0", "x" * 1001)] == [
        400,
        400,
    ]


def test_a_childs_page_has_the_runs_that_changed_it_however_many_did_not(viewer, shop):
    now, unchanged = time.time(), apply("child", changed=False, paths=[])
    edit = make.trigger(**CONFIG_MAP, name="child", paths=["data.size"], writer="kubectl-edit")
    shop.store(
        make.reconcile(started_at=now - 5000, writes=[apply("child")]),
        *(make.reconcile(started_at=now - age, writes=[unchanged]) for age in range(10, 2000)),
        make.reconcile(started_at=now - 1, triggers=[edit], writes=[]),
    )
    timeline = text(viewer, object_url("child", **CONFIG_MAP), "timeline")
    assert timeline.count("Widget default/one") == 2
    assert all(words in timeline for words in ("changed by kubectl-edit", "apply: data.size"))

    assert "ConfigMap default/child written" in text(viewer, object_url(), "children")
    shop.store(make.reconcile(writes=[apply("child", verb="delete")]))
    assert "ConfigMap default/child deleted" in text(viewer, object_url(), "children")


def test_a_finding_that_names_a_child_is_on_its_page(viewer, shop):
    related = [{**CONFIG_MAP, "namespace": "prod", "name": "extra"}]
    shop.report(findings=[make.finding("shared-child", related=related)])
    pages = (object_url(name, namespace="prod", **CONFIG_MAP) for name in ("extra", "blue"))
    assert ["Shared child" in text(viewer, url) for url in pages] == [True, False]
