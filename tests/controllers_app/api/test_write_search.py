"""The search fields `verb` and `wrote`."""

import pytest

from controllers_app.models import Reconcile
from core_app.history.text_indexes import fill_search_columns
from core_app.search import words
from tests.support import factories as make
from tests.support.deploys import created, deleted, relabelled

pytestmark = pytest.mark.django_db

SERVICE, POD = {"api_version": "v1", "kind": "Service"}, {"api_version": "v1", "kind": "Pod"}
RUNS = {
    "deleted": [deleted("a")],
    "mixed": [relabelled("a", **SERVICE), deleted("a", **POD)],
    "created": [created("a", **SERVICE)],
    "evicted": [created("a", **POD, verb="create_eviction", changed=None)],
    "status": [make.write()],
    "nothing": [
        deleted("a", status=404),
        relabelled("a", **SERVICE, paths=[]),
        relabelled("a", **SERVICE, changed=None),
        make.write(verb="event", kind="Event", status=201),
    ],
}
SEARCHES = {
    "verb:delete": "deleted evicted mixed",
    "verb:CREATE": "created",
    "verb:change": "mixed status",
    "verb:apply": "created mixed",
    "verb:patch_status": "status",
    "wrote:service": "created deleted mixed",
    "wrote:Serv wrote:Event wrote:%": "",
    "verb:delete wrote:Service": "deleted",
    "verb:delete,create wrote:SERVICE,Widget": "created deleted",
    "verb:apply wrote:Pod": "",
    "wrote:Service -verb:delete": "created",
    "-wrote:Service,Pod": "nothing status",
    "verb:delete mixed": "mixed",
}


@pytest.fixture
def names(viewer):
    make.Reporter().store(*(make.reconcile(name=name, writes=each) for name, each in RUNS.items()))
    return lambda **query: " ".join(sorted(r["name"] for r in viewer.rows("reconciles/", **query)))


@pytest.mark.parametrize("most_candidates", [1, words.MAX_CANDIDATES])
def test_they_match_only_known_changes_and_both_must_match_the_same_one(
    names, monkeypatch, most_candidates
):
    monkeypatch.setattr(words, "MAX_CANDIDATES", most_candidates)
    assert {search: names(q=search) for search in SEARCHES} == SEARCHES


def test_parameters_match_the_same_write_too(names):
    assert names(verb="delete", wrote="Service") == "deleted"
    assert names(verb="delete", q="wrote:Service") == "deleted"
    assert names(wrote="Service", q="verb:delete") == "deleted"


def test_rows_from_before_the_search_columns_are_found_once_those_are_filled(names):
    Reconcile.objects.update(search_text=None, search_values=None)
    fill_search_columns(Reconcile, Reconcile.SEARCHED)
    assert names(q="verb:delete wrote:Service") == "deleted"


def test_a_mistake_is_explained(viewer):
    def refusal(**query):
        response = viewer.get("/api/v1/reconciles/", query)
        assert response.status_code == 400
        return str(response.json())

    kinds = ",".join(f"Kind{number}" for number in range(50))
    assert "Did you mean delete?" in refusal(verb="deleted")
    assert "List fewer values" in refusal(verb="create,change,delete,apply", wrote=kinds)
    assert viewer.rows("reconciles/", wrote=kinds) == []
