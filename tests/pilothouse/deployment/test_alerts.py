"""The alert rules, under the real promtool. `tests/e2e/test_alerts.py` gives them real metrics."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from pilothouse import Manager
from pilothouse.deployment.alerts import rule_file
from tests.support.command import REPOSITORY
from tests.support.manifests import of_kind, render
from tests.support.prometheus import needs_prometheus, promtool

pytestmark = [pytest.mark.integration, needs_prometheus]

FILE = REPOSITORY / "deploy/alerts.yaml"
DAY = 24 * 60  # Series have one sample a minute, and times are in minutes.
CHECKED = "pilothouse_findings_checked_timestamp_seconds"
LEADS = "leader_election_master_status"
WITH_DASHBOARD = pytest.mark.parametrize("rules", ["fleet", "file"], indirect=True)
WITHOUT_DASHBOARD = pytest.mark.parametrize("rules", ["bare", "file"], indirect=True)


def series(metric, values="1x60", **labels):
    selector = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return {"series": f"{metric}{{{selector}}}", "values": values}


def target(job, instance="a", namespace="shop-system"):
    """The labels that the Prometheus operator gives to the pods behind a Service."""
    return {"job": job, "namespace": namespace, "instance": instance}


WEB, MANAGER, STANDBY = target("shop-web"), target("shop-metrics"), target("shop-metrics", "b")


def dashboard(values="0+60x60", **labels):
    return series(CHECKED, values, **WEB | labels)


def managers(has_dashboard, *, leading="1x60"):
    return [
        series("pilothouse_manager_info", dashboard=has_dashboard, **MANAGER),
        series("pilothouse_manager_info", dashboard=has_dashboard, **STANDBY),
        series(LEADS, leading, name="shop", **MANAGER),
        series(LEADS, "0x60", name="shop", **STANDBY),
    ]


def finding(code, severity, values="1x60", **labels):
    labels = WEB | {"operator": "shop", "controller": "widget"} | labels
    return series("pilothouse_findings", values, code=code, severity=severity, **labels)


@dataclass
class Rules:
    path: Path

    def expect(self, inputs, firing):
        """`firing` maps a minute to the names of all alerts that fire then, one for each alert."""
        self._test(
            inputs,
            promql_expr_test=[
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": f"{minute}m",
                    "exp_samples": [
                        {"labels": f'{{alertname="Pilothouse{name}"}}', "value": names.count(name)}
                        for name in set(names)
                    ],
                }
                for minute, names in firing.items()
            ],
        )

    def expect_alert(self, inputs, name, labels, annotations):
        expected = [{"exp_labels": labels, "exp_annotations": annotations}]
        test = {"alertname": name, "eval_time": "30m", "exp_alerts": expected}
        self._test(inputs, alert_rule_test=[test])

    def _test(self, inputs, **checks):
        test = {"interval": "1m", "input_series": inputs, **checks}
        file = self.path.with_name("test.yaml")
        file.write_text(yaml.safe_dump({"rule_files": [self.path.name], "tests": [test]}))
        promtool("test", "rules", file)


def rules_of(layout):
    host = None if layout in ("manager", "bare") else "ops.example.com"
    objects = render(Manager("shop"), layout=layout, prometheus_rule=True, ingress_host=host)
    return of_kind(objects, "PrometheusRule")["shop"]["spec"]


@pytest.fixture
def rules(request, tmp_path):
    """The rules of a layout, or those of deploy/alerts.yaml."""
    path, layout = tmp_path / "rules.yaml", request.param
    if layout == "file":
        path.write_text(FILE.read_text())
    else:
        path.write_text(yaml.safe_dump(rules_of(layout)))
    return Rules(path)


def test_the_file_is_what_make_alerts_generates():
    assert FILE.read_text() == rule_file()


def test_single_has_the_rules_of_the_fleet():
    assert rules_of("single") == rules_of("fleet")


@pytest.mark.parametrize("rules", ["fleet", "manager", "bare", "file"], indirect=True)
def test_the_rules_are_valid_and_say_what_to_do(rules):
    promtool("check", "rules", "--lint-fatal", rules.path)
    for rule in yaml.safe_load(rules.path.read_text())["groups"][0]["rules"]:
        assert {"summary", "description", "runbook"} <= rule["annotations"].keys()


@WITH_DASHBOARD
def test_a_healthy_dashboard_fires_nothing(rules):
    harmless = [finding("cluster-ambiguous", "info"), finding("failing", "error", "1x3 stale")]
    rules.expect([dashboard(), *managers("true"), *harmless], {6: [], 30: []})


@WITH_DASHBOARD
def test_a_finding_fires_one_alert_after_a_wait_that_fits_its_severity(rules):
    error, warning = finding("failing", "error", "1x20 stale"), finding("hot-loop", "warning")
    both = ["ErrorFinding", "WarningFinding"]
    rules.expect(
        [dashboard(), error, warning], {4: [], 5: both[:1], 15: both, 22: both, 24: both[1:]}
    )


@WITH_DASHBOARD
def test_what_a_manager_and_two_web_replicas_all_report_fires_once(rules):
    from_dashboard = [
        finding("conflict", "error", instance=instance, controller="") for instance in "ab"
    ]
    from_manager = [
        *managers("true", leading="0x60"),
        series("pilothouse_conflicts", code="duplicate-name", severity="error", **MANAGER),
        series("pilothouse_findings", code="acknowledged", severity="warning", **MANAGER),
    ]
    rules.expect([dashboard(), *from_dashboard, *from_manager], {30: ["ErrorFinding"]})


@WITH_DASHBOARD
def test_a_pause_fires_only_after_a_day_even_if_the_dashboard_restarts(rules):
    pause = finding("paused", "warning", f"1x600 stale _x3 1x{DAY}")
    inputs = [dashboard(f"0+60x{DAY + 1}"), pause]
    rules.expect(inputs, {30: [], DAY - 1: [], DAY + 1: ["PauseForgotten"]})


@WITH_DASHBOARD
def test_checks_that_are_no_longer_stored_fire(rules):
    rules.expect([dashboard("0+60x10 600x60")], {16: [], 18: ["ChecksStopped"]})


@WITH_DASHBOARD
def test_a_dashboard_that_is_not_scraped_fires_even_if_its_managers_are(rules):
    rules.expect(managers("true"), {9: [], 10: ["NotScraped"]})
    other = dashboard(namespace="staging")
    rules.expect([dashboard("0+60x10 stale"), other], {20: [], 22: ["NotScraped"]})


@pytest.mark.parametrize("rules", ["fleet"], indirect=True)
def test_an_installation_does_not_alert_for_another(rules):
    others = [
        finding("failing", "error", namespace="staging"),
        finding("failing", "error", job="mill-web", operator="mill"),
        finding("failing", "error", operator="shop-2"),  # It shares the database.
        dashboard("0x60", namespace="staging"),
    ]
    rules.expect([dashboard(), *others], {30: []})
    about_the_cluster = finding("webhook-misconfigured", "error", operator="", controller="")
    rules.expect([dashboard(), *others, about_the_cluster], {30: ["ErrorFinding"]})


@pytest.mark.parametrize("rules", ["manager"], indirect=True)
def test_managers_that_join_a_dashboard_alert_only_for_their_own_operator(rules):
    joined = target("mill-web", namespace="mill-system")
    healthy = [
        series("pilothouse_manager_up", f"1x{DAY + 1}", operator="shop", **joined),
        finding("failing", "error", operator="mill", **joined),
        finding("webhook-misconfigured", "error", operator="", controller="", **joined),
        dashboard("0x60", **joined),  # The rules of its own installation say that it is stuck.
    ]
    rules.expect(healthy, {30: []})
    own = [
        finding("failing", "error", **joined),
        finding("hot-loop", "warning", **joined),
        finding("paused", "warning", f"1x{DAY + 1}", **joined),
    ]
    firing = {30: ["ErrorFinding", "WarningFinding"], DAY + 1: ["PauseForgotten"]}
    rules.expect([*healthy, *own], firing)


@pytest.mark.parametrize("rules", ["manager"], indirect=True)
def test_managers_that_no_scraped_dashboard_knows_fire(rules):
    theirs = series("pilothouse_manager_up", operator="mill", **WEB)
    rules.expect([dashboard(), theirs, *managers("true")], {9: [], 10: ["NotScraped"]})


@pytest.mark.parametrize("rules", ["bare"], indirect=True)
def test_managers_without_a_dashboard_do_not_alert_for_others(rules):
    staging = MANAGER | {"namespace": "staging"}
    others = [
        series("pilothouse_manager_info", dashboard="false", **staging),
        series(LEADS, "0x60", name="shop", **staging),
        series("pilothouse_findings", code="failing", severity="error", **staging),
    ]
    rules.expect([*managers("false"), *others], {30: []})
    rules.expect(others, {30: ["NotScraped"]})


@WITHOUT_DASHBOARD
def test_healthy_managers_without_a_dashboard_fire_nothing(rules):
    harmless = [
        series("pilothouse_conflicts", code="shared-kind", severity="warning", **MANAGER),
        series(LEADS, "0x60", name="a-go-operator", **target("theirs")),
    ]
    failover = managers("false", leading="1x10 0x2 1x60")
    rules.expect([*failover, *harmless], {14: [], 30: []})


@WITHOUT_DASHBOARD
def test_managers_without_a_dashboard_fire_from_their_own_metrics(rules):
    def with_managers(metric, severity):
        return [*managers("false"), series(metric, code="a", severity=severity, **MANAGER)]

    rules.expect(with_managers("pilothouse_findings", "error"), {30: ["ErrorFinding"]})
    rules.expect(with_managers("pilothouse_findings", "warning"), {30: ["WarningFinding"]})
    rules.expect(with_managers("pilothouse_conflicts", "error"), {30: ["ErrorFinding"]})
    rules.expect(managers("false", leading="0x60"), {4: [], 30: ["NoLeader"]})
    gone = series("pilothouse_manager_info", "1x10 stale", dashboard="false", **MANAGER)
    rules.expect([gone], {20: [], 22: ["NotScraped"]})


@pytest.mark.parametrize("rules", ["fleet"], indirect=True)
@pytest.mark.parametrize(
    ("clusters", "place"),
    [
        ({}, ""),
        ({"cluster": "oslo"}, " on oslo"),
        ({"cluster": "named-by-prometheus", "exported_cluster": "oslo"}, " on oslo"),
    ],
)
def test_an_alert_says_where_and_links_to_its_findings(rules, clusters, place):
    about = {"code": "a&b c", "operator": "shop", "controller": "widget", **clusters}
    rules.expect_alert(
        [finding(severity="error", **about)],
        "PilothouseErrorFinding",
        about | {"namespace": "shop-system", "job": "shop-web", "severity": "critical"},
        {
            "summary": f"a&b c in widget of shop{place}",
            "description": "The cause and the fix are on the dashboard's Findings page.",
            "dashboard_url": "https://ops.example.com/findings/?code=a%26b+c&operator=shop&cluster=",
            "runbook": "docs/runbook.md#a&b c",
        },
    )
