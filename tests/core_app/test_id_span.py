import pytest
from django.db import connection

from controllers_app.models import Reconcile
from core_app.database import id_span
from tests.support import factories as make


@pytest.mark.django_db
def test_a_first_row_that_arrives_between_its_two_queries_does_no_harm():
    shop, queries = make.Reporter(), []

    def store_before_the_second_query(execute, *query):
        queries.append(query)
        if len(queries) == 2:
            shop.store(make.reconcile())
        return execute(*query)

    with connection.execute_wrapper(store_before_the_second_query):
        assert id_span(Reconcile) == 0
    assert id_span(Reconcile) == 1
