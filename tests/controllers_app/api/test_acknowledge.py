"""An acknowledged finding leaves the verdict and the gauge, until it expires or grows worse."""

from datetime import timedelta

import pytest
from django.utils import timezone

from controllers_app.models import Finding
from tests.support import factories as make

pytestmark = pytest.mark.django_db

TWO = [("default", "one"), ("default", "two")]


@pytest.fixture
def route(operator):
    operator.shop = make.Reporter(findings=[make.finding(objects=TWO)])
    return f"findings/{Finding.objects.get().pk}/acknowledge/"


def is_counted(api):
    in_verdict = api.read("status/")["state"] != "ok"
    assert in_verdict == (b"pilothouse_findings{" in api.get("/metrics").content)
    assert in_verdict == (api.rows("findings/", acknowledged="true") == [])
    return in_verdict


def audited(api):
    return [
        (e["by"], e["action"], e["reason"] or e["detail"])
        for e in api.rows("audit/", action="acknowledge,unacknowledge")
    ]


def test_it_is_audited_once_and_can_be_withdrawn(operator, route):
    assert is_counted(operator)
    for _ in range(2):
        finding = operator.send(route, {"reason": "known"}).json()
    assert (finding["resolved"], finding["acknowledgement"]["by"]) == (False, "operator")
    operator.shop.report(findings=[make.finding(objects=TWO[:1])])
    operator.shop.report(findings=[make.finding(objects=TWO)])
    assert not is_counted(operator)
    assert operator.read("status/")["sentence"].endswith("1 open finding is acknowledged.")

    assert operator.delete(f"/api/v1/{route}").status_code == 204
    assert is_counted(operator)
    assert audited(operator) == [
        ("operator", "unacknowledge", ""),
        ("operator", "acknowledge", "known"),
    ]


@pytest.mark.parametrize(
    ("worse", "said"),
    [
        ({"objects": [*TWO, ("default", "three")]}, "It has spread to 3 objects."),
        ({"objects": [TWO[0], ("default", "three")]}, "It has spread to another object."),
        ({"objects": TWO, "key": "another error"}, "It has another cause now."),
        ({"objects": TWO, "severity": "error"}, "It has become an error."),
    ],
)
def test_it_lapses_when_the_finding_grows_worse(operator, route, worse, said):
    operator.send(route, {"reason": "known"})
    operator.shop.report(findings=[make.finding(**worse)])
    assert is_counted(operator)
    assert audited(operator)[0] == ("(pilothouse)", "unacknowledge", said)


def test_it_expires(operator, route):
    operator.send(route, {"reason": "known", "expires_at": timezone.now() + timedelta(hours=1)})
    assert not is_counted(operator)
    Finding.objects.update(acknowledged_until=timezone.now())
    assert is_counted(operator)


def test_what_cannot_be_acknowledged(operator, route):
    bodies = (
        {},
        {"reason": " "},
        {"reason": "x", "expires_at": "2001-01-01T00:00:00Z"},
        {"reason": "x", "why": 1},
    )
    assert [operator.send(route, body).status_code for body in bodies] == [400] * 4
    operator.shop.report(findings=[])
    assert operator.send(route, {"reason": "late"}).status_code == 409
