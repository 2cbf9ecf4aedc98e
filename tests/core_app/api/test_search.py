"""The search language."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controllers_app.search.reconciles import RECONCILE_SEARCH as SEARCH
from core_app.search.query import Query, SearchError
from tests.support import factories as make

EXAMPLE = 'controller:widget outcome:error,timeout namespace:prod "timed out"'


@pytest.mark.parametrize(
    "text",
    [
        EXAMPLE,
        '  Controller : widget   OUTCOME: Error , TIMEOUT,\tns:"prod" "timed out" ',
        "controller:widget, outcome:error outcome:timeout,error namespace:prod “timed out”",
    ],
)
def test_case_spacing_and_quotes_do_not_matter(text):
    assert str(SEARCH.parse(text)) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("controler:widget", "Did you mean controller?"),
        ("colour:red", "put it in double quotes"),
        ("outcome:failed", "'failed' is not a known outcome"),
        ("outcome: namespace:prod", "outcome: needs a value"),
        ('name:one "timed out', 'opens "timed out is never closed'),
        ('name:"one', "never closed"),
        ("name:a OR name:b", "There is no OR"),
        ("since:1h since:2h", "since has 2 values"),
        ("a " * 41, "40 words"),
        ("outcom: error", "Did you mean outcome?"),
        ("a" * 1001, "limit is 1000"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named(text, says):
    with pytest.raises(SearchError) as caught:
        SEARCH.parse(text)
    assert says in str(caught.value)


AWKWARD = st.text('aO R:,"\\-(“\n', max_size=8)


@settings(derandomize=True, deadline=None)
@given(st.lists(AWKWARD, min_size=1, max_size=3, unique=True), AWKWARD.filter(str.strip))
def test_any_query_can_be_written_and_read_back(names, word):
    query = Query({"name": tuple(names), "-namespace": ("test",)}, (word,))
    assert SEARCH.parse(str(query)) == query


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["name", "outcome", "error", *' :,"\\-\0'])).map("".join))
def test_any_text_is_either_understood_or_explained(text):
    with suppress(SearchError):
        query = SEARCH.parse(text)
        assert SEARCH.parse(str(query)) == query


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (EXAMPLE, ["web-1"]),
        ("CONTROLLER:Widget NS:Prod kind:WIDGET", ["web-1", "web-2"]),
        ("-outcome:success", ["web-1"]),
        ("-outcome:success,requeue,gone,stale,terminal,error,timeout", []),
        ("-controller:nobody web", ["web-1", "web-2"]),
        ('namespace:""', ["System:Node"]),
        ("name:System:Node", ["System:Node"]),
        ("web TIMED", ["web-1"]),
        (r'"said \"héllo\""', ["web-2"]),
        ("100%", ["web-2"]),
        ("w_b", []),
        ("logger", []),
    ],
)
def test_what_a_query_finds(text, names, operator, shop):
    shop.store(
        make.reconcile(name="web-1", namespace="prod", outcome="error", error="It Timed Out"),
        make.reconcile(name="web-2", namespace="prod", logs=[make.log_line('said "héllo" 100%')]),
        make.reconcile(name="System:Node", namespace="", kind="ClusterRole"),
    )
    assert sorted(row["name"] for row in operator.rows("reconciles/", q=text)) == names


def test_admissions_have_fields_of_their_own(viewer, shop):
    shop.store(
        make.admission(name="fine"),
        make.admission(name="big", allowed=False, code=422, message="spec.size", user="system:ci"),
    )
    text = f"path:{make.VALIDATE} operation:create user:system:ci allowed:false size"
    assert [row["name"] for row in viewer.rows("admissions/", q=text)] == ["big"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("name:a ou", ["name:a outcome:"]),
        ("outcome:timeout,t", ["outcome:timeout,terminal "]),
        ("controller: ", ["controller:widget "]),
        ("-ns:P", ["-ns:preview ", "-ns:prod "]),
        ("kind:w", ["kind:Widget "]),
        ('"unclosed', []),
    ],
)
def test_suggestions_finish_the_last_term(typed, offered, shop):
    shop.store(*(make.reconcile(namespace=name) for name in ("prod", "prod", "preview", "test")))
    assert [suggestion.query for suggestion in SEARCH.suggest(typed)] == offered


def test_an_empty_box_is_offered_every_field():
    assert [s.label for s in SEARCH.suggest("")] == [f"{field.name}:" for field in SEARCH.fields]


@pytest.mark.parametrize(
    "pasted",
    [
        "prod/pay",
        "name:prod/pay",
        "Gadget prod/pay",
        "shop/gadget",
        "controller:shop/gadget",
        "5f1c-uid",
        "timeout",
        "spec.ports[0].name",
        "argo-cd",
        "KeyError: 'spec'",
        "cannot reach https://db:5432 as system:admin: no route to ho…",
        "2030-01-31 08:00:30 UTC",
        "2030-01-31 08:00",
        "at:2030-01-31",
        "since:2030-01-31 08:00:30 UTC",
        "since: 2030-01-31 08:00 until:2030-01-31 08:01",
        "since:3 min ago",
    ],
)
def test_what_a_page_prints_of_a_run_finds_it(pasted, viewer, shop):
    error = "KeyError: 'spec' cannot reach https://db:5432 as system:admin: no route to host"
    shop.store(
        make.reconcile(name="pay", namespace="test", started_at=1_700_000_000),
        make.reconcile(
            controller="gadget",
            kind="Gadget",
            namespace="prod",
            name="pay",
            uid="5f1c-uid",
            outcome="timeout",
            error=error,
            started_at=datetime(2030, 1, 31, 8, 0, 30, 500, UTC).timestamp(),
            triggers=[make.trigger(paths=["spec.ports[0].name"], writer="argo-cd")],
        ),
    )
    assert [row["namespace"] for row in viewer.rows("reconciles/", q=pasted)] == ["prod"]


@pytest.mark.parametrize(
    "pasted",
    ["prod/pay", "/guard", "system:serviceaccount:ci:bot", "delete", "spec.size", "is old"],
)
def test_what_a_page_prints_of_an_admission_finds_it(pasted, viewer, shop):
    shop.store(
        make.admission(),
        make.admission(
            namespace="prod",
            name="pay",
            path="/guard",
            operation="DELETE",
            user="system:serviceaccount:ci:bot",
            paths=["spec.size"],
            warnings=["it is old"],
        ),
    )
    assert [row["name"] for row in viewer.rows("admissions/", q=pasted)] == ["pay"]


@pytest.mark.parametrize(
    "error",
    [
        "ValueError: certificate expired at 2026-01-31 08:00:00",
        "ValueError: unknown kind: Foo",
        "Invalid: name: Required value",
        "IntegrityError: NOT NULL constraint failed",
    ],
)
def test_a_pasted_error_is_text_and_can_still_be_narrowed(error, viewer, shop):
    shop.store(*(make.reconcile(name=name, outcome="error", error=error) for name in "ab"))
    shop.store(make.reconcile(name="a"))
    assert len(viewer.rows("reconciles/", q=error)) == 2
    assert len(viewer.rows("reconciles/", q=f"{error} name:a")) == 1
