"""SQLite's planner works from measured statistics."""

import pytest
from django.db import connection

from controllers_app.models import Reconcile
from dashboard.collection import retention
from tests.support import factories as make

pytestmark = [pytest.mark.django_db, pytest.mark.sqlite]


def measured():
    with connection.cursor() as cursor:
        query = "SELECT stat FROM sqlite_stat1 WHERE idx = 'reconcile_name'"
        return [int(stat.split()[0]) for (stat,) in cursor.execute(query).fetchall()]


def test_a_table_is_measured_whenever_it_has_doubled_and_once_a_day():
    connection.cursor().execute("ANALYZE")  # forgets the rows of earlier tests
    shop, now = make.Reporter(), [0]
    pruner = retention.Pruner(lambda: now[0])

    def after(records, seconds=retention.EVERY):
        shop.store(*(make.reconcile(name=str(number)) for number in range(records)))
        now[0] += seconds
        pruner.advance()
        return measured()

    assert [after(0), after(10), after(10), after(1)] == [[], [10], [10], [21]]
    assert [after(1), after(0, retention.ANALYZE_EVERY), after(1)] == [[21], [22], [22]]


def test_an_object_is_found_by_its_name():
    shop = make.Reporter()
    shop.store(*(make.reconcile(name=str(number)) for number in range(200)))
    list(retention.prune())
    one = {"kind": "Widget", "controller": shop.controller(), "namespace": "default", "name": "1"}
    assert "reconcile_name" in Reconcile.objects.filter(**one).explain()
