"""The OpenAPI schema is valid, and the API keeps to it whatever it is sent."""

import re
import time

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from drf_spectacular.generators import SchemaGenerator
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from controllers_app import actions
from controllers_app.fleet import registration
from controllers_app.models import (
    AuditEntry,
    Change,
    Conflict,
    Controller,
    Deploy,
    Finding,
    Manager,
    Operator,
    Pause,
    Reconcile,
    TrackedObject,
)
from tests.support import factories as make
from webhooks_app.models import Admission, Webhook

pytestmark = pytest.mark.usefixtures("no_checks_on_reads")
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def every_kind_of_row(shop):
    key, now = {"namespace": "default", "name": "one"}, time.time()
    run = key | {"started_at": now}
    busy = make.controller(
        running=[run],
        waiting=[
            key | {"next_at": None, "reason": "retry", "source": None, "attempt": 2, "paused": True}
        ],
        failing=[
            key | {"outcome": "error", "error": "x", "failures": 2, "since": now, "next_at": now}
        ],
        held_deletions=[key | {"finalizers": ["example.com/hold"]}],
    )
    runnable = {"name": "r", "source": "a.py:1", "leader_only": True, "state": "running"}
    shop.report(
        controllers=[busy],
        revision="1",
        leading_since=now,
        findings=[
            make.finding("slow-reconcile", snippet="a stack"),
            make.finding("webhook-drift", controllers=[], objects=[]),
        ],
        cluster_webhooks=make.cluster_webhooks(
            make.cluster_webhook(flags=[{"code": "no-endpoints", "message": "None is ready."}])
        ),
        certificate={"not_after": now, "error": ""},
        runnables=[runnable | {"detail": "", "restarts": 0}],
    )
    shop.store(make.reconcile(logs=[make.log_line()], triggers=[make.trigger(writer=None)]))
    shop.store(make.admission(), make.change(), make.change(writer=None, owner=make.OBJECT))
    shop.acknowledge({actions.pause(shop.controller(), by="ann", reason="migration")[0]: [run]})
    make.Reporter("gone").stop()
    registration.register("unreported", "host_1", data_folder="", leader_elect=False)
    return {
        "managers": Manager.objects.first(),
        "controllers": shop.controller(),
        "pauses": Pause.objects.get(),
        "webhooks": Webhook.objects.get(),
        "conflicts": Conflict.objects.get(),
        "findings": Finding.objects.first(),
        "reconciles": Reconcile.objects.get(),
        "admissions": Admission.objects.get(),
        "objects": TrackedObject.objects.get(),
        "changes": Change.objects.first(),
        "deploys": Deploy.objects.get(),
        "audit": AuditEntry.objects.first(),
    }


@pytest.fixture
def operations(db):
    """In this process and this test's transaction, which a finished request must not close."""
    schema = schemathesis.openapi.from_dict(SchemaGenerator().get_schema(public=True))
    schema.app = get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield [result.ok() for result in schema.get_all_operations()]
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_real_rows_match_the_schema(operations, every_kind_of_row, viewer, operator):
    for api in (viewer, operator):
        for operation in operations:
            row = every_kind_of_row.get(operation.tags[0], Operator.objects.first())
            body = {"controller": every_kind_of_row["controllers"].pk, "reason": "x"}
            case = operation.Case(
                path_parameters={"id": row.pk, "name": "shop", "extension": "json"},
                **{
                    "POST /api/v1/pauses/": {"body": body},
                    "POST /api/v1/findings/{id}/acknowledge/": {"body": {"reason": "x"}},
                    "GET /api/v1/explain/": {"query": {"kind": "widget", "name": "one"}},
                }.get(operation.label, {}),
            )
            headers = {"Authorization": f"Bearer {api.token}"}
            response = case.call_and_validate(headers=headers, checks=CHECKS)
            refused = api is viewer and operation.method != "get"
            assert response.status_code in ((403,) if refused else (200, 201, 202, 204, 409))


def test_every_example_in_the_reference_works(operator, shop):
    schema, tried = SchemaGenerator().get_schema(public=True), []
    Controller.objects.get_or_create({"operator": shop.row.operator, "key": "a", "name": "a"}, pk=1)
    shop.report(findings=[make.finding()])
    finding = Finding.objects.get().pk
    for path, methods in schema["paths"].items():
        url = path.format(id=finding if "findings" in path else 1, extension="csv", name="shop")
        for parameter in methods.get("get", {}).get("parameters", ()):
            for query in re.findall("`(.* .*)`", parameter.get("description", "")):
                tried.append(operator.get(url, {parameter["name"]: query}).status_code)
        if "post" in methods:
            (example,) = methods["post"]["requestBody"]["content"]["application/json"][
                "examples"
            ].values()
            tried.append(operator.post(url, example["value"], "application/json").status_code)
    assert sorted(tried) == [*[200] * 7, 201, 202]


@pytest.mark.drill
@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_generated_requests_get_no_5xx_and_no_surprise(
    mode, operations, every_kind_of_row, operator
):
    for operation in operations:

        @seed(1)
        @settings(
            max_examples=15,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def call(case):
            headers = {"Authorization": f"Bearer {operator.token}"}
            case.call_and_validate(headers=headers, checks=CHECKS)

        call()


def test_the_schema_lists_409_for_each_action_that_a_state_can_refuse():
    paths = SchemaGenerator().get_schema(public=True)["paths"]

    assert "409" in paths["/api/v1/pauses/"]["post"]["responses"]
    assert "409" in paths["/api/v1/controllers/{id}/reconcile/"]["post"]["responses"]
    assert "409" not in paths["/api/v1/pauses/{id}/"]["delete"]["responses"]
