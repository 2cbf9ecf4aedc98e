"""Asking for a reconcile."""

from controllers_app.models import ReconcileRequest


def test_a_request_is_audited_and_a_repeat_changes_nothing(operator, shop):
    route = f"controllers/{shop.controller().pk}/reconcile/"
    one = {"namespace": "prod", "name": "one"}
    answers = [operator.send(route, body) for body in (one, one, "")]
    assert [(r.status_code, r.json()["created"]) for r in answers] == [
        (202, True),
        (202, False),
        (202, True),
    ]
    assert [row["target"] for row in operator.rows("audit/", action="reconcile")] == [
        "shop/widget: every object",
        "shop/widget: prod/one",
    ]


def test_a_misspelt_field_does_not_reconcile_everything(operator, shop):
    route = f"controllers/{shop.controller().pk}/reconcile/"
    assert operator.send(route, {"nmae": "one"}).status_code == 400
    assert operator.send(f"{route}?name=one").status_code == 400
    assert not ReconcileRequest.objects.exists()


def test_a_removed_controller_says_so(operator, shop):
    shop.report(controllers=[])
    response = operator.send(f"controllers/{shop.controller().pk}/reconcile/")
    assert "no longer registered" in response.json()["detail"]
