"""Every alert fires in a real Prometheus, from the metrics of a real dashboard or manager."""

from contextlib import contextmanager
from datetime import UTC, datetime

import psutil
import pytest
import yaml

from pilothouse import Kind, Manager
from pilothouse.deployment.alerts import DEFAULT_URL
from pilothouse.testing import eventually
from tests.support.command import REPOSITORY, Command, Server, closed_port
from tests.support.manifests import of_kind, render
from tests.support.prometheus import needs_prometheus, running_prometheus

pytestmark = [pytest.mark.drill, needs_prometheus]

Lease = Kind("coordination.k8s.io/v1", "Lease")
SOURCES = {"file", "manifests"}  # Prometheus loads both sets of rules.

# It has an error conflict and a warning conflict, which are problems from the start.
OPERATOR = """
from pilothouse import Kind

def setup(manager):
    manager.add_controller("copy", lambda request, client: None, kind=Kind("v1", "ConfigMap"))
    manager.add_controller("copy", lambda request, client: None, kind=Kind("v1", "Service"))
    manager.add_check("up", lambda: True)
    manager.add_check("up", lambda: bool(1))
"""


def shortened(rules, source):
    """Shorten the rules' durations, and label their alerts with where the rules came from."""
    for rule in rules["groups"][0]["rules"]:
        rule["expr"] = rule["expr"].replace("> 120", "> 8")
        rule["for"] = "1s"
        rule["labels"]["source"] = source
        if "keep_firing_for" in rule:
            rule["keep_firing_for"] = "1s"
    return rules


def generated(name, layout):
    objects = render(Manager(name), layout=layout, prometheus_rule=True, namespace="ops")
    return shortened(of_kind(objects, "PrometheusRule")[name]["spec"], "manifests")


def scrape_config(job, address, **options):
    """Label the target as a ServiceMonitor would, with a cluster name that is Prometheus's own."""
    labels = {"namespace": "ops", "cluster": "named-by-prometheus"}
    return {"job_name": job, "static_configs": [{"targets": [address], "labels": labels}]} | options


def wait_until_firing(prometheus, expected):
    """Wait until both sets of rules fire exactly these alerts, each given as a job and a name."""

    def check():
        labels = [alert["labels"] for alert in prometheus.firing()]
        assert sorted(
            (each["source"], each.get("job", ""), each["alertname"]) for each in labels
        ) == sorted(
            (source, job, f"Pilothouse{name}") for source in SOURCES for job, name in expected
        )
        return True

    eventually(check, timeout=60)


def sources_firing(prometheus, name):
    labels = [alert["labels"] for alert in prometheus.firing()]
    return {each["source"] for each in labels if each["alertname"] == name}


@contextmanager
def writes_failing(server):
    """Limit the size of files to less than the database's, so that it cannot be written."""
    processes = psutil.Process(server.process.pid), server.child("worker")
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (2**16, psutil.RLIM_INFINITY))
    try:
        yield
    finally:
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))


def test_each_problem_fires_one_alert_that_links_to_it(cluster, tmp_path):
    (tmp_path / "shop.py").write_text(OPERATOR)
    run = "run", tmp_path / "shop.py", "--namespace", cluster.namespace
    held = {
        "holderIdentity": "someone-else",
        "leaseDurationSeconds": 3600,
        "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
    }
    cluster.client.create(Lease.new("mill", spec=held))
    shop_metrics, mill_metrics = (f"127.0.0.1:{closed_port()}" for _ in range(2))
    shop_options = "--name=shop", f"--metrics-listen={shop_metrics}"
    mill_options = (
        *("--name=mill", f"--metrics-listen={mill_metrics}", f"--kubeconfig={cluster.kubeconfig}"),
        *("--no-dashboard", "--leader-elect", f"--lease-namespace={cluster.namespace}"),
    )
    file = shortened(yaml.safe_load((REPOSITORY / "deploy/alerts.yaml").read_text()), "file")
    rules = [file, generated("shop", "single"), generated("mill", "bare")]

    with (
        Command(tmp_path / "mill", *run, *mill_options) as mill,
        Server(tmp_path, *run, *shop_options, kubeconfig=cluster.kubeconfig).serving() as shop,
    ):
        token = {"credentials": shop.manage("token", "prometheus", "--create", "viewer")}
        scrapes = [
            scrape_config("shop-web", shop.url.removeprefix("http://"), authorization=token),
            scrape_config("shop-metrics", shop_metrics),
            scrape_config("mill-metrics", mill_metrics),
        ]
        with running_prometheus(tmp_path / "prometheus", scrapes, rules) as prometheus:
            eventually(lambda: shop.results("controllers/"))
            shop.manage("pause", "copy", "--reason", "an upgrade")
            of_shop = [
                ("shop-web", n) for n in ("ErrorFinding", "WarningFinding", "PauseForgotten")
            ]
            of_mill = [("mill-metrics", "ErrorFinding"), ("mill-metrics", "NoLeader")]
            wait_until_firing(prometheus, of_shop + of_mill)

            browser = shop.browser()
            for alert in prometheus.firing():
                if alert["labels"]["job"] == "shop-web":
                    link = alert["annotations"]["dashboard_url"].replace(DEFAULT_URL, shop.url)
                    page = browser.get(link, timeout=30, allow_redirects=False)
                    found = shop.results("findings/", code=alert["labels"]["code"])[0]
                    assert f"/findings/{found['id']}/" in page.text

            mill.stop()
            wait_until_firing(prometheus, [*of_shop, ("mill-metrics", "NotScraped")])

            with writes_failing(shop):
                eventually(lambda: sources_firing(prometheus, "PilothouseChecksStopped") == SOURCES)
