"""`/metrics`."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support import factories as make


def scrape(api):
    text = api.get("/metrics").content.decode()
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def values(metric, **labels):
        return [s.value for s in samples if s.name == metric and s.labels.items() >= labels.items()]

    return values


def test_reconciles_are_counted_as_controller_runtime_does(viewer, shop):
    outcomes = ["success", "gone", "requeue", "error", "terminal", "timeout"]
    shop.store(*(make.reconcile(outcome=outcome, duration_ms=100) for outcome in outcomes))
    values = scrape(viewer)
    for result, count in {"success": 2, "requeue_after": 1, "requeue": 0, "error": 3}.items():
        total = values("controller_runtime_reconcile_total", controller="widget", result=result)
        assert total == [count]
    assert values("controller_runtime_terminal_reconcile_errors_total") == [1]
    buckets = "controller_runtime_reconcile_time_seconds_bucket"
    assert [values(buckets, le=le) for le in ("0.05", "0.1", "+Inf")] == [[0], [6], [6]]


def test_denials_show_although_their_http_status_is_200(viewer, shop):
    shop.store(make.admission(), make.admission(allowed=False, code=403))
    values = scrape(viewer)
    assert values("controller_runtime_webhook_requests_total", code="200") == [2]
    assert values("pilothouse_admissions_total", webhook=make.VALIDATE, outcome="denied") == [1]


def test_stale_gauges_are_left_out(viewer, shop):
    shop.report(controllers=[make.controller(queue_depth=3)])
    assert scrape(viewer)("workqueue_depth", name="widget") == [3]
    shop.fall_behind()
    values = scrape(viewer)
    assert values("workqueue_depth") == []
    assert (values("pilothouse_manager_up"), values("pilothouse_manager_reporting")) == ([1], [0])
