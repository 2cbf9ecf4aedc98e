"""The pods of each layout, run from what `pilothouse manifests` prints."""

import json
import re
import secrets
import signal
from contextlib import ExitStack
from functools import partial
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pilothouse import ApiError, Kind
from tests.drills.installations import OutsideRedis
from tests.drills.waiting import until
from tests.support.command import run_to_end
from tests.support.deployed import Deployed, has_labels
from tests.support.image import Image
from tests.support.manifests import install_stand_in_crds, of_kind, restrict
from tests.support.pods import Node, Secret
from tests.support.postgres import PostgresServer
from tests.support.widgets import copy_widget_operator

pytestmark = [pytest.mark.drill, pytest.mark.timeout(600)]

ConfigMap, Lease = Kind("v1", "ConfigMap"), Kind("coordination.k8s.io/v1", "Lease")
Widget = Kind("example.com/v1", "Widget")

# Prometheus gives these to every target, and renames a metric's own label of the same name.
TARGET_LABELS = {"container", "endpoint", "instance", "job", "namespace", "pod", "service"}

# A second operator, which joins the dashboard of the first.
MILL = """
from pilothouse import Kind

def setup(manager):
    manager.add_controller("mill", lambda request, client: None, kind=Kind("v1", "ConfigMap"))
"""


@pytest.fixture
def deploy(cluster, tmp_path):
    """`deploy(*options)` starts an operator's pods, in a `restricted` namespace of their own."""
    operator = tmp_path / "operator"
    operator.mkdir()
    copy_widget_operator(operator)
    (operator / "mill.py").write_text(MILL)
    cluster.apply(operator / "crd.yaml")
    install_stand_in_crds(cluster)

    def deploy(*options, file="widget.py", settings=None, ports=()):
        namespace = f"{cluster.namespace}-{file.removesuffix('.py')}"
        restrict(cluster, namespace)
        where = ("--image=example.com/widget:1.0", f"--namespace={namespace}")
        command = run_to_end(operator, "manifests", file, *where, *options)
        assert command.status == 0, command.stderr
        node = Node(cluster, tmp_path / "node", Image(operator), ports)
        deployed = stack.enter_context(Deployed(node, command.stdout))
        if keys := re.findall(r"--from-literal=(PILOTHOUSE_\w+)=", deployed.comment):
            name = re.search(r"create secret generic (\S+)", deployed.comment)[1]
            values = {key: settings.get(key) or secrets.token_hex(32) for key in keys}
            cluster.client.create(Secret.new(name, namespace, stringData=values))
        deployed.start()
        return deployed

    with ExitStack() as stack:
        yield deploy


@pytest.fixture
def outside(tmp_path):
    with PostgresServer(fsync="off") as postgres, OutsideRedis(tmp_path) as redis:
        urls = {"PILOTHOUSE_DATABASE_URL": postgres.url, "PILOTHOUSE_REDIS_URL": redis.url}
        yield {"settings": urls, "ports": [urlsplit(url).port for url in urls.values()]}


class Api:
    """The dashboard's API, asked through its Service."""

    def __init__(self, deployed):
        self._send = partial(deployed.through_service, "widget-web")
        self._token = deployed.selected({})[0].run("pilothouse", "token")

    def __call__(self, path, method="GET", **body):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        body = json.dumps(body) if body else None
        response = self._send(f"/api/v1/{path}", method=method, body=body, headers=headers)
        assert response.status < 300, response.text
        return json.loads(response.text or "null")

    def pause(self, namespace, name):
        """Returns the pause's path, once the managers have confirmed it."""
        (controller,) = until(lambda: self("controllers/")["results"])
        scope = {"controller": controller["id"], "namespace": namespace, "name": name}
        path = f"pauses/{self('pauses/', 'POST', reason='test', **scope)['id']}/"
        until(lambda: self(path)["state"] == "paused")
        return path


def size_of(cluster, name):
    return int(cluster.client.get(ConfigMap, name)["data"]["size"])


def resize(cluster, name, size):
    cluster.client.apply(Widget.new(name, spec={"size": size}))


def converge(cluster, name, size):
    resize(cluster, name, size)
    until(lambda: size_of(cluster, name) == size)


def check_webhooks(cluster):
    def answer(**spec):
        path = f"/apis/example.com/v1/namespaces/{cluster.namespace}/widgets?dryRun=All"
        try:
            return cluster.client.request("POST", path, Widget.new("tried", spec=spec))["spec"]
        except ApiError as refusal:
            return refusal.message

    until(lambda: answer() == {"size": 1})
    until(lambda: "at most 10" in answer(size=11))


def check_held(cluster, api, size):
    """`held` is paused. A later edit to another Widget is reconciled, and its own is not."""
    before = size_of(cluster, "held")
    resize(cluster, "held", size)
    converge(cluster, "free", size)
    until(lambda: api("controllers/")["results"][0]["queue_depth"] == 1)
    assert size_of(cluster, "held") == before != size


def check_sign_in(send, link, origin):
    """Follow a sign-in link as a browser would, as far as the overview and its style sheet."""
    assert link.startswith(f"{origin}/")
    path, cookies = link.removeprefix(origin), SimpleCookie()

    def browse(path, headers=None, **options):
        jar = "; ".join(f"{name}={cookie.value}" for name, cookie in cookies.items())
        headers = {"Host": urlsplit(origin).netloc, "Cookie": jar} | (headers or {})
        response = send(path, headers=headers, **options)
        for cookie in response.headers.get_all("Set-Cookie", ()):
            cookies.load(cookie)
        return response

    form = dict(re.findall(r'name="(csrfmiddlewaretoken)" value="(\w+)', browse(path).text))
    headers = {"Origin": origin, "Content-Type": "application/x-www-form-urlencoded"}
    assert browse(path, headers, method="POST", body=urlencode(form)).status == 302
    overview = browse("/")
    assert overview.status == 200
    assert browse(re.search(r'href="(/static/[^"]+\.css)', overview.text)[1]).status == 200


def scrape(deployed):
    """The names of the metrics that each pod gives to each ServiceMonitor."""
    found = {}
    for name, monitor in of_kind(deployed.objects, "ServiceMonitor").items():
        (endpoint,), headers = monitor["spec"]["endpoints"], {}
        if "authorization" in endpoint:
            headers["Authorization"] = f"Bearer {deployed.run_from_comment('token')}"
        found[name] = [
            metric_names(pod.request(port["targetPort"], endpoint["path"], headers=headers))
            for service in of_kind(deployed.objects, "Service").values()
            if has_labels(service, monitor["spec"]["selector"]["matchLabels"])
            for port in service["spec"]["ports"]
            if port["name"] == endpoint["port"]
            for pod in deployed.selected(service["spec"]["selector"])
        ]
    return found


def metric_names(response):
    assert response.status == 200, response.text
    samples = [s for each in text_string_to_metric_families(response.text) for s in each.samples]
    assert TARGET_LABELS.isdisjoint(label for sample in samples for label in sample.labels)
    return {sample.name for sample in samples}


def check_dashboard(cluster, deployed, managers):
    """Returns the API, and the path of a pause that holds the Widget `held`."""
    check_webhooks(cluster)
    converge(cluster, "held", 2)
    api = Api(deployed)
    until(lambda: api(f"reconciles/?namespace={cluster.namespace}&name=held")["results"])
    until(lambda: api("admissions/")["results"])
    assert [each["revision"] for each in until(lambda: api("deploys/")["results"])] == ["1.0"]
    pause = api.pause(cluster.namespace, "held")
    check_held(cluster, api, 3)

    scraped = scrape(deployed)
    assert [len(pods) for pods in scraped.values()] == [managers, 1]
    assert all("process_cpu_seconds_total" in names for names in scraped["widget-manager"])
    assert "pilothouse_pauses" in scraped["widget-web"][0]

    forwarded = partial(deployed.through_service, "widget-web")
    check_sign_in(forwarded, deployed.run_from_comment("login-link"), "http://127.0.0.1:8000")
    return api, pause


def check_joined(api, joined):
    """Both managers of `mill` appear on the dashboard. One leads, and its runs are in History."""

    def leadership():
        managers = api("managers/")["results"]
        return sorted(each["leader"] for each in managers if each["operator"] == "mill")

    assert len(joined.pods) == 2
    until(lambda: leadership() == [False, True])
    until(lambda: api("reconciles/?operator=mill&name=held")["results"])


def check_ending(deployed):
    """Each pod is still healthy, was refused nothing, and ends cleanly on SIGTERM."""
    for pod in deployed.selected({}):
        assert all(pod.passes(name) for name in pod.container if name.endswith("Probe"))
        assert 0 not in pod.process.first.uids()
        assert not re.search("forbidden|Download|Read-only|Traceback", pod.process.log, re.I)
        assert pod.stop() == 0


def test_fleet_and_the_managers_that_join_it(cluster, outside, deploy):
    deployed = deploy("--service-monitor", **outside)

    api, pause = check_dashboard(cluster, deployed, managers=2)
    api(pause, "DELETE")
    until(lambda: size_of(cluster, "held") == 3)

    watched = f"--watch-namespace={cluster.namespace}"
    joined = deploy("--layout=manager", watched, file="mill.py", **outside)
    check_joined(api, joined)

    check_ending(joined)
    check_ending(deployed)


def test_single_needs_nothing_else_and_keeps_its_pauses_when_its_pod_is_killed(cluster, deploy):
    deployed = deploy("--layout=single", "--service-monitor")
    api, pause = check_dashboard(cluster, deployed, managers=1)

    (first,) = deployed.pods
    first.stop(signal.SIGKILL)
    second = deployed.start_pod("widget-manager")
    second.wait_ready()

    check_webhooks(cluster)
    check_held(cluster, api, 4)
    assert size_of(cluster, "held") == 2
    api.pause(cluster.namespace, "free")  # It does not wait for the pod that was killed.
    api(pause, "DELETE")
    until(lambda: size_of(cluster, "held") == 4)
    assert second.run("sh", "-c", 'stat -c %a "$PILOTHOUSE_DATA_DIR/admin.token"') == "600"
    check_ending(deployed)


def test_bare_hands_over_to_its_standby(cluster, deploy):
    deployed = deploy("--layout=bare", "--service-monitor")
    check_webhooks(cluster)
    converge(cluster, "free", 2)
    (scraped,) = scrape(deployed).values()
    assert ["leader_election_master_status" in each for each in scraped] == [True, True]

    lease = cluster.client.get(Lease, "widget", deployed.pods[0].namespace)
    (leader,) = (p for p in deployed.pods if lease["spec"]["holderIdentity"].startswith(p.name))
    assert leader.stop() == 0

    check_webhooks(cluster)
    converge(cluster, "free", 3)
    check_ending(deployed)


def test_people_sign_in_through_the_ingress_while_probes_and_scrapes_go_round_it(deploy):
    deployed = deploy("--layout=single", "--ingress=ops.example.com", "--service-monitor")

    link = deployed.run_from_comment("login-link")
    check_sign_in(deployed.through_ingress, link, "https://ops.example.com")
    assert [len(pods) for pods in scrape(deployed).values()] == [1, 1]
    direct = deployed.through_service("widget-web", "/")
    assert (direct.status, direct.headers["Location"]) == (301, "https://ops.example.com/")
    check_ending(deployed)


def test_a_pod_can_write_only_to_its_volumes_and_has_no_privileges(deploy):
    pod = deploy("--layout=bare").pods[0]

    writable = pod.run("sh", "-c", "for d in / . /usr /tmp; do test -w $d && echo $d; done")
    assert writable == "/tmp"
    status = dict(re.findall(r"(\w+):\s+(\w+)", pod.run("cat", "/proc/self/status")))
    assert (status["Pid"], status["Uid"], int(status["CapEff"], 16)) == ("1", "65532", 0)
