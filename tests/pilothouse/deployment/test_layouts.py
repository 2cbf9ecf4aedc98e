"""What each layout and each extra adds or leaves out. `tests/e2e/test_pods.py` runs the pods."""

import re

import pytest
import yaml

from pilothouse import Kind
from pilothouse.cli import manifests
from pilothouse.cli.arguments import parse
from pilothouse.inputs.errors import StartupError
from tests.support.command import EXAMPLES
from tests.support.manifests import container, manager_of, nothing, of_kind, render

WIDGET = str(EXAMPLES / "widget/main.py")


@pytest.fixture
def printed(capsys):
    def printed(*words):
        manifests.perform(parse("manifests", manifests, [*words, "--name=shop", "--image=shop:1"]))
        return capsys.readouterr().out

    return printed


def shop(**options):
    def setup(manager):
        manager.add_controller("pod", nothing, kind=Kind("v1", "Pod"))

    return render(manager_of(setup), **options)


def variables(objects, deployment):
    env = container(of_kind(objects, "Deployment")[deployment])["env"]
    by_name = {each["name"]: each for each in env}
    assert len(by_name) == len(env)
    return by_name


def test_the_default_is_the_fleet_with_no_extras(printed):
    text = printed(WIDGET)

    assert text == printed(WIDGET, "--layout=fleet")
    kinds = {obj["kind"] for obj in yaml.safe_load_all(text)}
    assert kinds.isdisjoint(
        {"Ingress", "ServiceMonitor", "PrometheusRule", "PersistentVolumeClaim"}
    )


def test_kubectl_applies_one_layout_over_another_and_leaves_one_set_of_managers(cluster):
    for layout, replicas in (("fleet", 2), ("single", 1), ("manager", 2), ("bare", 2)):
        objects = shop(layout=layout, namespace=cluster.namespace)
        text = yaml.safe_dump_all(o for o in objects if o["kind"] in ("Deployment", "Service"))
        applied = cluster.kubectl("apply", "--validate=false", "-f", "-", stdin=text)
        assert applied.returncode == 0, applied.stderr

        stored = cluster.client.list(Kind("apps/v1", "Deployment"), cluster.namespace)
        managers = [each for each in stored if "shop.py" in container(each)["args"]]
        assert [each["spec"]["replicas"] for each in managers] == [replicas]


def test_single_never_has_two_pods_and_so_has_no_lease():
    objects = shop(layout="single")

    spec = of_kind(objects, "Deployment")["shop-manager"]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    assert "leases" not in str(objects)
    assert of_kind(objects, "PodDisruptionBudget") == {}


def test_single_ignores_a_fleet_s_database_and_takes_every_other_setting():
    roles = "web", "worker", "manager"
    fleet = {name for role in roles for name in variables(shop(), f"shop-{role}")}

    single = variables(shop(layout="single"), "shop-manager").keys()

    assert single == fleet - {"PILOTHOUSE_DATABASE_URL", "PILOTHOUSE_REDIS_URL"}


def test_bare_has_nothing_of_a_dashboard(printed):
    text = printed(WIDGET, "--layout=bare", "--service-monitor")

    for word in ("shop-settings", "shop-web\n", "login-link", "shop-prometheus", "Relabelings"):
        assert word not in text
        assert word in printed(WIDGET, "--service-monitor")


def test_manager_is_the_fleet_without_its_web_and_worker(printed):
    options = "--canary=5", "--observe=deploy", "--scrape=theirs=http://localhost/metrics"
    options += "--service-monitor", "--watch-namespace=a"
    fleet = yaml.safe_load_all(printed(WIDGET, *options))

    objects = list(yaml.safe_load_all(printed(WIDGET, *options, "--layout=manager")))

    assert objects == [o for o in fleet if o["metadata"]["name"] not in ("shop-web", "shop-worker")]


def test_the_comment_of_manager_asks_only_for_the_urls_of_the_dashboard_that_it_joins(printed):
    text = printed(WIDGET, "--layout=manager", "--prometheus-rule")

    assert re.findall(r"--from-literal=(\w+)", text) == [
        "PILOTHOUSE_DATABASE_URL",
        "PILOTHOUSE_REDIS_URL",
    ]
    assert "join the dashboard of a `fleet` installation" in text
    for word in ("shop-web\n", "login-link", "pilothouse-dashboard", "PILOTHOUSE_NOTIFY"):
        assert word not in text


@pytest.mark.parametrize("layout", ["manager", "single", "bare"])
def test_an_observer_has_one_pod_and_cannot_write_in_any_layout(printed, layout):
    objects = list(yaml.safe_load_all(printed("--observe=v1/ConfigMap", f"--layout={layout}")))

    assert [each["spec"]["replicas"] for each in of_kind(objects, "Deployment").values()] == [1]
    verbs = {verb for obj in objects for rule in obj.get("rules", ()) for verb in rule["verbs"]}
    assert verbs == {"get", "list", "watch"}


@pytest.mark.parametrize(("layout", "pages"), [("fleet", "shop-web"), ("single", "shop-manager")])
def test_the_ingress_leads_to_the_pod_that_is_told_its_address(layout, pages):
    objects = shop(layout=layout, ingress_host="ops.example.com")

    (rule,) = of_kind(objects, "Ingress")["shop-web"]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    service = of_kind(objects, "Service")[backend["name"]]["spec"]
    assert backend["port"]["name"] == service["ports"][0]["name"]
    pods = of_kind(objects, "Deployment")[pages]["spec"]["selector"]["matchLabels"]
    assert service["selector"] == pods
    assert variables(objects, pages)["PILOTHOUSE_PUBLIC_URL"]["value"] == f"https://{rule['host']}"


@pytest.mark.parametrize(("layout", "role"), [("fleet", "worker"), ("single", "manager")])
def test_the_pod_with_the_worker_can_notify_and_link_to_the_dashboard(layout, role):
    objects = shop(layout=layout, ingress_host="ops.example.com")

    env = variables(objects, f"shop-{role}")
    assert env["PILOTHOUSE_PUBLIC_URL"]["value"] == "https://ops.example.com"
    for name in ("PILOTHOUSE_NOTIFY", "PILOTHOUSE_NOTIFY_SEVERITY"):
        source = {"name": "shop-settings", "key": name, "optional": True}
        assert env[name]["valueFrom"] == {"secretKeyRef": source}
    assert of_kind(objects, "NetworkPolicy")[f"shop-{role}"]["spec"]["policyTypes"] == ["Ingress"]


def test_the_rule_comes_with_the_monitors_and_covers_scraped_operators(printed):
    text = printed(WIDGET, "--prometheus-rule", "--scrape=theirs=http://localhost/metrics")
    objects = list(yaml.safe_load_all(text))

    assert set(of_kind(objects, "ServiceMonitor")) == {"shop-manager", "shop-web"}
    (group,) = of_kind(objects, "PrometheusRule")["shop"]["spec"]["groups"]
    assert 'operator=~"shop|theirs|"' in group["rules"][0]["expr"]


def test_the_comment_makes_the_secrets_that_the_extras_name(printed):
    text = printed(WIDGET, "--ingress=ops.example.com", "--service-monitor")
    comment, objects = text.partition("---")[0], list(yaml.safe_load_all(text))

    (tls,) = of_kind(objects, "Ingress")["shop-web"]["spec"]["tls"]
    assert f"create secret tls {tls['secretName']} " in comment
    (endpoint,) = of_kind(objects, "ServiceMonitor")["shop-web"]["spec"]["endpoints"]
    token = endpoint["authorization"]["credentials"]
    assert "generic {name} \\\n#     --from-literal={key}=".format(**token) in comment


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--layout=bare", "--ingress=a.example.com"], "no dashboard for --ingress"),
        (["--layout=manager", "--ingress=a.example.com"], "manager serves no dashboard"),
        (["--layout=bare", "--canary=5"], "no dashboard to keep the count"),
        (["--layout=bare", "--scrape=a=http://localhost/metrics"], "no dashboard to show"),
        (["--ingress=https://me:hunter2@a.example.com"], "leave out the scheme"),
        (["--ingress=a.example.com:8443"], "leave out the scheme, port"),
        (["--ingress=a.example.com/ops"], "port and path"),
        (["--ingress=*.example.com"], "not a wildcard"),
        (["--ingress=127.0.0.1"], "an IP address"),
        (["--ingress=[::1]"], "an IP address"),
        (["--ingress=Ops.example.com"], "lower-case"),
        (["--ingress=a..example.com"], "between dots"),
        (["--ingress="], "between dots"),
        ([f"--ingress={'a.' * 127}a"], "up to 253"),
        (["--shared-namespace"], "needs --output"),
        (["--webhook-port=443"], "the pod is not root"),
        (["--webhook-port=8080"], "already uses"),
    ],
)
def test_a_bad_option_gets_one_sentence_with_its_cause(printed, words, cause):
    with pytest.raises(StartupError, match=cause) as refusal:
        printed(WIDGET, *words)

    assert ". " not in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_an_unknown_layout_is_answered_with_the_known_ones(printed, capsys):
    with pytest.raises(SystemExit):
        printed(WIDGET, "--layout=tiny")

    error = capsys.readouterr().err.splitlines()[-1]
    assert all(word in error for word in ("--layout", "tiny", "fleet", "manager", "single", "bare"))


def test_the_manager_is_given_the_wildcards_and_the_progress_deadline(printed):
    objects = list(
        yaml.safe_load_all(printed("--observe=*.a.io", "--progress-deadline=20m", "--canary=5"))
    )

    words = container(of_kind(objects, "Deployment")["shop-manager"])["args"]
    assert {"--observe=*.a.io", "--progress-deadline=1200s", "--canary=5"} <= set(words)
    assert "--progress-deadline" not in printed(WIDGET)


def test_the_comment_names_the_webhook_port_for_a_private_gke_cluster(printed):
    assert "--webhook-port 10250" in printed(WIDGET)
    text = printed(WIDGET, "--webhook-port=10250")
    assert "GKE" not in text
    assert "9443" not in text


@pytest.mark.parametrize(
    ("words", "role", "resource"),
    [
        (["--observe=issuers.cert-manager.io"], "ClusterRole", "issuers"),
        (["--observe=sheep.a.io", "--crd-scope=sheep.a.io=Namespaced"], "ClusterRole", "sheep"),
        (
            ["--observe=zones.a.io", "--watch-namespace=a", "--crd-scope=zones.a.io=Cluster"],
            "ClusterRole",
            "zones",
        ),
        (
            ["--observe=sites.a.io", "--watch-namespace=a", "--crd-scope=sites.a.io=Namespaced"],
            "Role",
            "sites",
        ),
    ],
)
def test_a_custom_kind_is_observed_by_its_full_name(printed, words, role, resource):
    objects = yaml.safe_load_all(printed(*words))

    rules = [(obj["kind"], rule) for obj in objects for rule in obj.get("rules", ())]
    watched = [(kind, rule["resources"]) for kind, rule in rules if "watch" in rule["verbs"]]
    assert [each for each in watched if each[1] != ["events"]] == [(role, [resource])]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--observe=certificates"], "needs its plural and group"),
        (["--observe=example.com/v1/Index"], "needs its plural and group"),
        (["--observe=cert.cert-manager.io"], "needs its plural and group"),
        (["--observe=prometheus.monitoring.coreos.com"], "needs its plural and group"),
        (["--observe=gatewayclass.gateway.networking.k8s.io"], "needs its plural and group"),
        (["--observe=zones.a.io", "--watch-namespace=a"], "--crd-scope zones.a.io=Cluster"),
    ],
)
def test_an_observed_kind_s_plural_and_scope_are_not_guessed(printed, words, cause):
    with pytest.raises(StartupError, match=cause):
        printed(*words)


@pytest.mark.parametrize(
    ("flag", "name"),
    [("--namespace", "Shop"), ("--namespace", "a" * 64), ("--watch-namespace", "a,b")],
)
def test_a_bad_namespace_is_refused(printed, capsys, flag, name):
    with pytest.raises(SystemExit):
        printed(WIDGET, flag, name)
    assert f"{name!r} is not the name of a namespace" in capsys.readouterr().err
