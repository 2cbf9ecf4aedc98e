"""A word is found as plain text through the indexes, with the same results on both databases."""

import logging
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controllers_app.models import Change, Reconcile
from controllers_app.search.changes import CHANGE_SEARCH
from controllers_app.search.reconciles import RECONCILE_SEARCH
from core_app import scoping
from core_app.history import text_indexes
from core_app.search import words
from core_app.search.query import Query
from tests.support import factories as make
from webhooks_app.models import Admission

pytestmark = pytest.mark.django_db

TABLE, COLUMNS = Reconcile._meta.db_table, Reconcile.SEARCHED.indexed_columns
LONG = "".join(chr(0x4E00 + number) for number in range(900))


@pytest.fixture
def shop():
    return make.Reporter()


def matches(*wanted, logs=scoping.ALL_OPERATORS, search=RECONCILE_SEARCH):
    return search.rows().filter(search.condition(Query(words=wanted), logs=logs))


def names(*wanted, **options):
    return sorted(matches(*wanted, **options).values_list("name", flat=True))


@pytest.mark.parametrize("max_candidates", [words.MAX_CANDIDATES, 1])
def test_a_word_is_a_substring_in_any_case_and_never_a_pattern(shop, monkeypatch, max_candidates):
    monkeypatch.setattr(words, "MAX_CANDIDATES", max_candidates)
    shop.store(
        make.reconcile(name="a", error='100% of a_b\\c said "it\'s" NEAR(x*) -y ^z col:v'),
        make.reconcile(name="b", error="1000 of axb\nGröße ÜBER Ошибка 日本語 😀"),
        make.reconcile(name="c", error=f"abc bcd {LONG}"),
    )
    found = {
        "a": ["0%", "100%", "%", "a_b", "_", "b\\c", '"it\'s"', '"', "near(x*)", "-y ^z", "col:v"],
        "b": ["größe über", "GRÖSSE", "ü", "оШИБ", "日本", "日本語", "😀", "axb größe"],
        "c": [LONG],
        "": ["1%b", "a__", "abcd", "abc OR bcd", "ab*", "uber", "default/a 100"],
    }
    for name, texts in found.items():
        assert {text: names(text) for text in texts} == {text: [*name] for text in texts}
    assert (names("100", "of", "über"), names("über", "abc")) == (["b"], [])


TEXTS = st.text("aAbßÉé%_\\\"'* ", min_size=1, max_size=6)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(TEXTS, min_size=1, max_size=8), TEXTS)
def test_the_database_finds_what_python_finds(shop, messages, other):
    runs = (make.reconcile(name="x", namespace="", error=message) for message in messages)
    shop.store(*runs)
    for word in (other, messages[0].swapcase(), messages[-1][1:5] or other):
        expected = [each for each in messages if word.casefold() in each.casefold()]
        assert sorted(matches(word).values_list("error", flat=True)) == sorted(expected)
    Reconcile.objects.all().delete()


def test_a_path_or_a_writer_is_found_only_as_a_whole(shop):
    path = 'metadata.labels["a b/É"]'
    shop.store(make.reconcile(name="a", triggers=[make.trigger(paths=[path], writer="argo-cd")]))
    assert [names(word) for word in (path.upper(), "Argo-CD")] == [["a"], ["a"]]
    assert [names(word) for word in ("metadata.labels", "argo", "writer")] == [[], [], []]


@pytest.mark.parametrize(
    "value",
    ["Größe", "日本", "😀", "a%_\\'\"*", "a\tb\x1b", "a\u2028\xa0b", "x" * 400, "ΐ" * 450, LONG],
)
def test_any_characters_can_be_in_a_whole_value(shop, value):
    shop.store(
        make.reconcile(name="n", triggers=[make.trigger(paths=[value])]),
        make.reconcile(name="m", triggers=[make.trigger(paths=[f"z{value}"])]),
    )
    assert names(value) == ["n"]


def test_lists_do_not_load_the_search_columns(client, shop):
    shop.store(make.reconcile(name="a"), make.admission(name="a"), make.change(name="a"))
    client.force_login(make.user("root", is_superuser=True, is_staff=True))
    run = Reconcile.objects.get()
    paths = [
        *("/", "/history/?q=widget", "/objects/", "/api/v1/reconciles/"),
        *("/api/v1/admissions/", "/api/v1/changes/", "/admin/controllers_app/reconcile/"),
        "/admin/webhooks_app/admission/",
    ]
    for path in paths:
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path, follow=True).status_code == 200, path
        selected = (query["sql"].partition(" FROM ")[0] for query in queries)
        assert not [each for each in selected if re.search('"search_(text|logs)"', each)], path
    page = client.get(f"/admin/controllers_app/reconcile/{run.pk}/change/")
    assert not re.search(rb"search.(text|values|logs|long)", page.content, re.I)


def test_a_changes_path_is_found_by_any_part(shop):
    shop.store(make.change(name="a", paths=["spec.replicas"]))
    assert names("replica", search=CHANGE_SEARCH) == ["a"]


def test_logs_are_searched_only_for_the_operators_whose_logs_may_be_read(shop):
    shop.store(make.reconcile(name="a", logs=[make.log_line("hush")]))
    make.Reporter("other").store(make.reconcile(name="b", traceback="hush"))
    assert names("hush") == ["a", "b"]
    assert names("hush", logs=scoping.OperatorSet(frozenset(["other"]))) == ["b"]
    assert names("hush", logs=scoping.NO_OPERATORS) == []


def test_logs_that_are_too_long_to_index_are_searched_too(shop):
    logs = [make.log_line(f"{number} {LONG}") for number in range(10)]
    shop.store(make.reconcile(name="a", logs=[*logs, make.log_line("Übel")]), make.reconcile())
    assert Reconcile.objects.get(name="a").search_logs is None
    assert (names("übel"), names("übel", logs=scoping.NO_OPERATORS)) == (["a"], [])


def test_the_admin_cannot_be_filtered_by_the_copy_of_the_logs(client):
    client.force_login(make.user("root", is_superuser=True, is_staff=True))
    response = client.get("/admin/controllers_app/reconcile/", {"search_logs__contains": "a"})
    assert response.status_code == 400


def test_rows_with_empty_search_columns_are_filled_as_new_rows_are(shop, monkeypatch):
    def lines():
        rows = Reconcile.objects.values_list(*COLUMNS)
        return [[sorted(column.split("\n")) for column in row] for row in rows]

    monkeypatch.setattr(text_indexes, "_FILL_ROWS", 2)
    shop.store(*(make.reconcile(name=name, error=f"Ärger {name}") for name in "abcde"))
    stored = lines()
    Reconcile.objects.exclude(name="b").update(**dict.fromkeys(COLUMNS))
    assert names("ärger") == ["b"]
    text_indexes.fill_search_columns(Reconcile, Reconcile.SEARCHED)
    assert lines() == stored
    assert names("ärger") == [*"abcde"]


@pytest.mark.sqlite
@pytest.mark.parametrize("model", [Reconcile, Admission, Change])
def test_no_migration_has_dropped_the_triggers(model):
    """If this fails, end the migration that rebuilt the table with `text_index_operation`."""
    table = model._meta.db_table
    query = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = %s"
    assert {name for (name,) in connection.cursor().execute(query, [table]).fetchall()} == {
        f"{table}_{column}_{event}"
        for column in model.SEARCHED.indexed_columns
        for event in ("insert", "update", "delete")
    }


@pytest.mark.sqlite
def test_merging_frees_the_entries_of_deleted_rows(shop, monkeypatch):
    def index_bytes():
        query = f"SELECT sum(length(block)) FROM {TABLE}_search_text_data"
        return connection.cursor().execute(query).fetchone()[0]

    monkeypatch.setattr(text_indexes, "_MERGE_PAGES", 1)
    shop.store(*(make.reconcile(name=str(number), error=LONG) for number in range(50)))
    full = index_bytes()
    Reconcile.objects.exclude(name="7").delete()
    list(text_indexes.merge_text_indexes(TABLE, COLUMNS))
    assert index_bytes() < full / 3
    assert names(LONG[:9]) == ["7"]


def test_a_search_for_a_word_can_use_every_text_index(shop):
    shop.store(make.reconcile())
    if connection.vendor == "postgresql":  # It would rather read so small a table whole.
        connection.cursor().execute("SET LOCAL enable_seqscan = off")
    plan = matches("needle").order_by().explain()
    assert [column for column in COLUMNS if f"{TABLE}_{column}" not in plan] == []


@pytest.mark.postgres
@pytest.mark.parametrize(("may_create", "indexes"), [(True, 3), (False, 1)])
def test_pg_trgm_needs_no_superuser_and_search_works_without_it(shop, caplog, may_create, indexes):
    database, sql = connection.settings_dict["NAME"], connection.cursor().execute
    sql("DROP EXTENSION pg_trgm CASCADE")
    sql(f"CREATE ROLE ordinary; ALTER TABLE {TABLE} OWNER TO ordinary")
    sql("GRANT ALL ON SCHEMA public TO ordinary")
    if may_create:
        sql(f'ALTER DATABASE "{database}" OWNER TO ordinary')
    sql("SET LOCAL ROLE ordinary")
    with caplog.at_level(logging.WARNING):
        text_indexes.create_text_indexes(TABLE, COLUMNS)
    sql("RESET ROLE")
    count = "SELECT count(*) FROM pg_indexes WHERE tablename = %s AND indexdef ~ 'USING gin'"
    assert sql(count, [TABLE]).fetchone()[0] == indexes
    assert ("searches for words will be slow" in caplog.text) != may_create
    shop.store(make.reconcile(name="a", error="needle"))
    assert names("needle") == ["a"]
