"""The objects fit each other, and `pilothouse run` takes what they give it."""

import re

import pytest

from dashboard.hosting.plan import plan_run
from pilothouse import Kind
from pilothouse.cli import run
from pilothouse.cli.arguments import parse
from pilothouse.cli.loader import load_manager
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.selectors import Selector
from tests.support.command import EXAMPLES
from tests.support.manifests import container, manager_of, nothing, of_kind, render, render_text

Pod = Kind("v1", "Pod")

OPERATOR = """
from pilothouse import Kind

def setup(manager):
    manager.feature_gate("Fast")
    manager.add_validator(Kind("v1", "Pod"), lambda request, client: None)
"""


def with_webhook(**options):
    return manager_of(lambda manager: manager.add_validator(Pod, nothing, **options))


def webhook_configuration(objects):
    (configuration,) = of_kind(objects, "ValidatingWebhookConfiguration").values()
    return configuration


def test_run_accepts_the_arguments_of_each_deployment(tmp_path, monkeypatch, control_plane):
    operator = tmp_path / "shop$(HOME).py"
    operator.write_text(OPERATOR)
    manager = load_manager([str(operator)], name="shop", feature_gates={"Fast": True})
    objects = render(
        manager,
        operators=[str(operator)],
        watch_namespaces=["a", "b", "a"],
        run_options=["--log-format=json"],
        webhook_port=10250,
    )
    monkeypatch.setattr("dashboard.hosting.environment.SETTINGS", "tests.support.settings")
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    monkeypatch.setenv("PILOTHOUSE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("PILOTHOUSE_DATABASE_URL", f"sqlite:///{tmp_path}/db")
    monkeypatch.setenv("PILOTHOUSE_REDIS_URL", f"redis+socket://{tmp_path}/redis")
    for name in ("tls.crt", "tls.key"):
        (tmp_path / name).touch()

    def plan(role):
        spec = container(of_kind(objects, "Deployment")[f"shop-{role}"])
        # As the kubelet expands them, and with the mounted certificate.
        words = [re.sub(r"\$(\$)|\$\(\w+\)", r"\1", word) for word in spec["args"]]
        for mount in spec["volumeMounts"][1:]:
            words = [word.replace(mount["mountPath"], str(tmp_path)) for word in words]
        ports = {port["name"]: port["containerPort"] for port in spec.get("ports", [])}
        assert spec["command"] == ["pilothouse", "run"]
        return plan_run(parse("run", run, words)), ports

    managing, ports = plan("manager")
    options = managing.operator.options(cluster=managing.operator.cluster)
    assert (managing.listen, managing.worker, managing.log_format) == (None, False, "json")
    assert managing.operator.manager.name == "shop"
    assert managing.operator.manager.registry.gates == {"Fast": True}
    assert (options.namespaces, options.leader_elect) == (("a", "b"), True)
    assert ports == {"metrics": options.metrics_listen.port, "webhook": options.webhook_listen.port}
    assert ports["webhook"] == 10250

    web, ports = plan("web")
    assert (web.operator, web.worker, web.listen) == (None, False, ("", ports["web"]))

    worker, _ = plan("worker")
    assert (worker.operator, worker.worker, worker.listen) == (None, True, None)


def test_each_service_selects_one_deployment_and_a_port_of_it():
    objects = render(with_webhook())
    reached = {}
    for name, service in of_kind(objects, "Service").items():
        (deployment,) = (
            each
            for each in of_kind(objects, "Deployment").values()
            if service["spec"]["selector"] == each["spec"]["template"]["metadata"]["labels"]
        )
        ports = {port["name"]: port["containerPort"] for port in container(deployment)["ports"]}
        (port,) = service["spec"]["ports"]
        reached[name] = deployment["metadata"]["name"], port["port"], ports[port["targetPort"]]

    assert reached == {
        "shop-metrics": ("shop-manager", 8080, 8080),
        "shop-webhook": ("shop-manager", 443, 9443),
        "shop-web": ("shop-web", 80, 8000),
    }


def test_the_api_server_trusts_a_ca_whose_key_outlives_every_renewal():
    objects = render(with_webhook())
    certificates, issuers = of_kind(objects, "Certificate"), of_kind(objects, "Issuer")
    by_secret = {each["spec"]["secretName"]: each for each in certificates.values()}
    pod = of_kind(objects, "Deployment")["shop-manager"]["spec"]["template"]["spec"]
    configuration = webhook_configuration(objects)

    (served,) = (by_secret[v["secret"]["secretName"]] for v in pod["volumes"] if "secret" in v)
    service = configuration["webhooks"][0]["clientConfig"]["service"]
    assert served["spec"]["dnsNames"] == ["{name}.{namespace}.svc".format(**service)]

    signer = by_secret[issuers[served["spec"]["issuerRef"]["name"]]["spec"]["ca"]["secretName"]]
    trusted = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
    assert trusted == "{namespace}/{name}".format(**signer["metadata"])
    assert signer["spec"]["isCA"]
    assert signer["spec"]["privateKey"] == {"rotationPolicy": "Never"}
    assert issuers[signer["spec"]["issuerRef"]["name"]]["spec"] == {"selfSigned": {}}


def test_without_webhooks_there_is_no_need_for_cert_manager():
    objects = render(manager_of(lambda manager: manager.add_controller("pod", nothing, kind=Pod)))

    assert "Deployment" in {obj["kind"] for obj in objects}
    assert not re.search("cert|webhook", str(objects), re.IGNORECASE)


def covers(manager, namespace, labels=(), **options):
    (entry,) = webhook_configuration(render(manager, **options))["webhooks"]
    labels = {"kubernetes.io/metadata.name": namespace, **dict(labels)}
    return Selector.parse(entry["namespaceSelector"]).matches(labels)


@pytest.mark.parametrize(
    ("namespace", "labels", "if_it_fails_closed", "if_it_fails_open"),
    [
        ("prod", {"addonmanager.kubernetes.io/mode": "Reconcile"}, True, True),
        ("kube-system", {}, False, False),
        ("shop-system", {}, False, False),
        ("security", {}, False, False),
        ("cert-manager", {}, False, True),
        ("kube-node-lease", {}, False, True),
        ("calico-system", {}, False, True),
        ("gke-managed-cim", {}, False, True),
        ("app-routing-system", {}, False, True),
    ],
)
def test_a_pod_webhook_leaves_out_what_the_operator_needs_in_order_to_start(
    namespace, labels, if_it_fails_closed, if_it_fails_open
):
    for policy, expected in (("Fail", if_it_fails_closed), ("Ignore", if_it_fails_open)):
        manager = with_webhook(failure_policy=policy)
        assert covers(manager, namespace, labels, exempt_namespaces=["security"]) is expected
    assert covers(with_webhook(namespace_selector={}), namespace, labels)


def test_a_webhook_for_certificates_does_not_block_its_own():
    certificate = Kind("cert-manager.io/v1", "Certificate")
    manager = manager_of(lambda manager: manager.add_validator(certificate, nothing))

    assert (covers(manager, "shop-system"), covers(manager, "kube-system")) == (False, True)


def test_webhooks_stay_within_the_watched_namespaces():
    watched = ["a", "kube-system"]
    covered = [
        n for n in ("a", "b", "kube-system") if covers(with_webhook(), n, watch_namespaces=watched)
    ]

    assert covered == ["a"]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ({"matchLabels": "tier=web"}, "matchLabels must be a dict"),
        ({"matchExpressions": {"key": "tier", "operator": "Exists"}}, "must be a list of dicts"),
        ({"matchExpressions": ["tier"]}, "must be a list of dicts"),
        (
            {"matchExpressions": [{"key": "tier", "operator": "In", "values": "web"}]},
            "values for the label tier must be a list",
        ),
    ],
)
def test_a_selector_of_the_wrong_shape_is_refused(selector, message):
    with pytest.raises(ValueError, match=message):
        with_webhook(object_selector=selector)


def test_an_ansible_operator_is_told_that_its_roles_need_grants(caplog):
    def header(*operators):
        caplog.clear()
        operators = [str(EXAMPLES / each) for each in operators]
        manager = load_manager(operators, name="shop")
        text = render_text(manager, operators=operators, image="shop", namespace="home")
        return text.partition("---")[0]

    assert "service account home:shop" in header("two_kinds/watches.yaml")
    assert "nothing is granted for the objects that the Ansible roles" in caplog.text

    assert "Ansible" in header("two_kinds/watches.yaml", "two_kinds/permissions.py")
    assert "nothing is granted" not in caplog.text

    assert "Ansible" not in header("widget/main.py") + caplog.text


def test_only_the_manager_gets_the_cluster_s_credentials():
    mounted = {
        name: each["spec"]["template"]["spec"]["automountServiceAccountToken"]
        for name, each in of_kind(render(with_webhook()), "Deployment").items()
    }
    assert mounted == {"shop-manager": True, "shop-web": False, "shop-worker": False}


@pytest.mark.parametrize("name", ["no", "1e3", "y"])
def test_a_name_that_yaml_could_misread_stays_text_for_kubectl(cluster, name):
    text = render_text(
        manager_of(lambda manager: None), operators=["a.py"], image=name, namespace=name
    )
    result = cluster.kubectl(
        "label",
        "--local",
        f"--namespace={name}",
        "-f",
        "-",
        "a=b",
        "-o",
        "jsonpath={..image} ",
        stdin=text,
    )
    assert result.stdout.split() == [name] * 3, result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": ""}, "--image must be like"),
        ({"image": "shop:1 --privileged"}, "--image must be like"),
        ({"image": "https://example.com/shop"}, "--image must be like"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(StartupError, match=message):
        render(with_webhook(), **options)


def test_a_name_that_no_service_can_have_is_refused():
    with pytest.raises(StartupError, match="3scale needs another --name"):
        render(manager_of(lambda manager: None, "3scale"))


def test_a_path_that_no_service_can_be_called_at_is_refused():
    with pytest.raises(StartupError, match="cannot call /Check_Pod through a Service"):
        render(with_webhook(path="/Check_Pod"))


def test_each_role_gets_only_the_settings_that_it_needs_and_any_user_id():
    keys = {}
    for name, deployment in of_kind(render(with_webhook()), "Deployment").items():
        spec = container(deployment)
        keys[name] = {
            e["name"].removeprefix("PILOTHOUSE_")
            for e in spec["env"]
            if "secretKeyRef" in e.get("valueFrom", ())
        }
        assert "shop-settings" not in str(spec.get("envFrom"))
        assert "runAsUser" not in str(deployment)
    assert keys["shop-manager"] == {"DATABASE_URL", "REDIS_URL", "SETTINGS"}
    assert keys["shop-worker"] == {
        *("DATABASE_URL", "REDIS_URL", "RETENTION", "MAX_SIZE", "SETTINGS"),
        *("NOTIFY", "NOTIFY_SEVERITY", "PUBLIC_URL"),
    }
    assert "NOTIFY" not in keys["shop-web"]
    assert {"SECRET_KEY", "ADMIN_TOKEN", "PUBLIC_URL"} < keys["shop-web"]
