"""The options, the variables and the operator's own call decide how kopf is started."""

import socket
import sys
import threading

import kopf.cli
import pytest

from pilothouse.cli import arguments, kopf_options, run
from pilothouse.cli.startup import prepare_operator
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.kubeconfig import NOWHERE
from pilothouse.kopf.registration import register
from pilothouse.kube.config import ClusterConfig
from pilothouse.testing import eventually
from tests.support.command import closed_port
from tests.support.kopf import THINGS
from tests.support.probes import probed

URL = "http://127.0.0.1:8080/healthz"
MAIN = "if __name__ == '__main__':"
HANDLERS = f"""
import asyncio, threading, kopf

@kopf.on.create("{THINGS}")
def made(**_): ...
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(ClusterConfig, "load", lambda *_: NOWHERE)

    def plan(*words, ending="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"KOPF_RUN_{name}", value)
        (file := tmp_path / "kopf_shop.py").write_text(HANDLERS + ending)
        sys.modules.pop("kopf_shop", None)
        return prepare_operator(arguments.parse("run", run, [str(file), *words]))

    yield plan
    sys.modules.pop("kopf_shop", None)


@pytest.mark.parametrize(
    ("words", "variables", "watched"),
    [
        ((), {"NAMESPACE": "shop"}, ("shop",)),
        ((), {"NAMESPACES": "a b", "NAMESPACE": "shop"}, ("a", "b", "shop")),
        (("--namespace=c",), {"NAMESPACES": "a b", "NAMESPACE": "shop"}, ("c", "shop")),
        (("-n", "shop-*, !shop-test"), {"NAMESPACE": "!a"}, ("shop-*, !shop-test", "!a")),
        (("-A",), {}, ()),
        ((), {"CLUSTERWIDE": "true", "STANDALONE": "true", "DEBUG": "false", "PEERING": ""}, ()),
    ],
)
def test_the_variables_choose_the_namespaces_as_under_kopf_run(plan, words, variables, watched):
    assert plan(*words, **variables).options.keywords["namespaces"] == watched


@pytest.mark.parametrize(
    ("words", "variables", "passed"),
    [
        ((), {}, {}),
        (("--standalone", "-L", URL), {}, {"standalone": True, "liveness_endpoint": URL}),
        (("-Pshop", "-p0"), {"PRIORITY": "5"}, {"peering_name": "shop", "priority": 0}),
        (("--dev",), {"PEERING": "shop"}, {"peering_name": "shop", "priority": 666}),
        ((), {"LIVENESS_ENDPOINT": URL, "DEV": "1"}, {"liveness_endpoint": URL, "priority": 666}),
        (("--leader-elect", "-p1"), {"STANDALONE": "yes"}, {"standalone": True, "priority": 1}),
    ],
)
def test_options_and_variables_reach_kopf(plan, words, variables, passed):
    assert plan(*words, **variables).options.keywords["kopf_arguments"] == passed


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        ((), {"NAMESPACE": "Shop-*"}, "KOPF_RUN_NAMESPACE: .* is not a pattern"),
        ((), {"NAMESPACES": "a,b"}, "repeat the option"),
        ((), {"NAMESPACE": "shop", "CLUSTERWIDE": "1"}, "asks for all namespaces, but shop"),
        (("-A",), {"NAMESPACES": "shop"}, "asks for all namespaces, but shop"),
        (("-A", "-nshop"), {}, "not both"),
        ((), {"STANDALONE": "maybe"}, "neither true nor false"),
        ((), {"PRIORITY": "high"}, "not a whole number"),
        ((), {"LIVENESS_ENDPOINT": "https://localhost:1/"}, "not of the form http:"),
        ((), {"LIVENESS_ENDPOINT": "http://localhost:port/"}, "not of the form http:"),
        ((), {"LOG_REFKEY": "k8s"}, "Unset it, and use --log-format json"),
        (("--leader-elect", "--peering=shop"), {}, "cannot be combined with kopf's peering"),
        (("--leader-elect",), {"DEV": "true"}, "cannot be combined with kopf's peering"),
    ],
)
def test_what_cannot_be_honoured_is_refused(plan, words, variables, message):
    with pytest.raises(StartupError, match=message):
        plan(*words, **variables)


def test_every_option_of_kopf_run_works_or_is_refused_with_its_equivalent(capsys):
    values = {"--log-format": "FULL", "--liveness": URL, "--priority": "1"}
    refused = set()
    for option in (each for each in kopf.cli.run.params if each.param_type_name == "option"):
        value = [] if option.is_flag else [values.get(option.opts[-1], "shop")]
        for flag in (*option.opts, *option.secondary_opts):
            try:
                assert arguments.parse("run", run, [flag, *value, "a.py"]).operators[0] == "a.py"
            except SystemExit:
                assert f"{flag} is not supported. Use --log-format" in capsys.readouterr().err
                refused.add(flag)
    assert refused == {"--log-prefix", "--no-log-prefix", "--log-refkey"}


def test_modules_load_after_files_and_the_log_follows_kopfs_flags(monkeypatch):
    def completed(*words):
        kopf_options.complete(options := arguments.parse("run", run, words))
        return options.operators, options.log_format, options.log_level

    monkeypatch.setenv("KOPF_RUN_MODULES", "one two.three")
    monkeypatch.setenv("KOPF_RUN_LOG_FORMAT", "json")
    assert completed("-m", "m", "a.py", "-q", "b.py", "--log-format=plain") == (
        ["a.py", "b.py", "m"],
        "text",
        ["=WARNING"],
    )
    monkeypatch.setenv("KOPF_RUN_DEBUG", "true")
    assert completed("--log-level=kopf=info") == (
        ["one", "two.three"],
        "json",
        ["=DEBUG", "kopf=DEBUG", "kopf=INFO"],
    )


@pytest.mark.parametrize(
    "ending",
    [
        "kopf.run(namespaces=['shop'], memo=7)",
        "try: asyncio.run(kopf.operator(namespace='shop', memo=7))\nexcept BaseException: pass",
        "def setup(manager): asyncio.run(kopf.spawn_tasks(namespaces=['shop'], memo=7))",
        "threading.Thread(target=lambda: kopf.run(namespace='shop', memo=7)).start()",
        "threading.Thread(target=lambda: kopf.run(namespace='shop', memo=7)).start()\n"
        "threading.Event().wait(30)",
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_call_during_the_import_is_taken_with_its_arguments(plan, ending):
    options = plan(ending=ending, CLUSTERWIDE="true").options.keywords
    assert (options["namespaces"], options["kopf_call"].arguments["memo"]) == (("shop",), 7)
    if (thread := options["kopf_call"].thread) is not threading.current_thread():
        thread.join(10)
        assert not thread.is_alive()


def test_options_override_a_scripts_call_and_variables_only_fill_it_in(plan):
    ending = f"{MAIN} kopf.run(clusterwide=True, priority=1, liveness_endpoint={URL!r})"
    variables = {"NAMESPACE": "a", "PRIORITY": "2", "PEERING": "shop"}
    planned = plan("--as-script", ending=ending, **variables)
    assert planned.options.keywords["namespaces"] == ()
    assert planned.options.keywords["kopf_arguments"] == {
        "priority": 1,
        "peering_name": "shop",
        "liveness_endpoint": URL,
    }
    options = plan("--as-script", "-nb", "-p3", ending=ending).options.keywords
    assert (options["namespaces"], options["kopf_arguments"]["priority"]) == (("b", "a"), 3)


def test_a_script_runs_as_under_python_and_may_bring_its_own_registry(plan, tmp_path):
    ending = (
        "import sys\n"
        "kopf.on.create('pods', registry=(own := kopf.OperatorRegistry()))(made)\n"
        "kopf.run(registry=own, memo=(__name__, sys.argv, sys.path[0]))"
    )
    planned = plan("--as-script", "--", "--name", "-v", "--", "x", ending=ending)
    assert planned.options.keywords["kopf_call"].arguments["memo"] == (
        "__main__",
        [str(tmp_path / "kopf_shop.py"), "--name", "-v", "--", "x"],
        str(tmp_path),
    )
    assert [each["name"] for each in planned.manager.registry.describe()["controllers"]] == ["pods"]


@pytest.mark.parametrize(
    ("words", "ending", "message"),
    [
        ((), "", "has ended without starting kopf"),
        ((), "raise KeyError('port')", r'(?s)kopf_shop.py", line 6.*KeyError'),
        (("other.py",), "", "takes one Python file"),
        (("--reload",), "", "--reload cannot restart"),
        (("--leader-elect",), "kopf.run(peering_name='shop')", "cannot be combined"),
        ((), "kopf.run(liveness_endpoint='tcp://:1')", "liveness_endpoint: .* not of the form"),
        ((), "import re; kopf.run(namespaces=[re.compile('a')])", "regular expression"),
        ((), "kopf.run(namespace='a', clusterwide=True)", "both namespaces and clusterwide"),
    ],
)
def test_a_script_that_cannot_be_hosted_is_told_why(plan, words, ending, message):
    with pytest.raises(StartupError, match=message):
        plan("--as-script", *words, ending=ending)


@pytest.mark.parametrize(
    "call", ["kopf.run(namespaces=['shop'])", "from kopf import operator as go; go(namespace='a')"]
)
def test_a_main_that_names_namespaces_is_not_widened_by_an_import(plan, call):
    ending = f"{MAIN} {call}"
    with pytest.raises(StartupError, match=r"shop.py:6 gives kopf its namespaces.*--as-script"):
        plan(ending=ending)
    assert plan("--namespace=shop", ending=ending).options.keywords["namespaces"] == ("shop",)
    assert plan("-A", ending=ending).options.keywords["namespaces"] == ()
    assert plan(ending=ending, CLUSTERWIDE="true").options.keywords["namespaces"] == ()


def test_an_import_warns_that_it_loses_the_memo_of_a_main(plan, caplog):
    plan(ending=f"{MAIN} kopf.run(clusterwide=True, memo=1, **more)")
    assert "kopf_shop.py:6 gives kopf memo, **more, but" in caplog.text


def test_a_taken_liveness_port_is_reported_before_anything_starts(plan):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        planned = plan("-L", f"http://127.0.0.1:{taken.getsockname()[1]}/healthz")
        with pytest.raises(StartupError, match=r"already in use.*--liveness"):
            planned.try_addresses()


def test_probes_answer_on_the_leader_and_on_a_standby(run):
    @kopf.on.probe()
    def peering(settings, **_):
        return "off" if settings.peering.standalone else "on"

    @kopf.on.create(THINGS)
    def made(**_): ...

    leads = []
    for _ in range(2):
        url = f"http://127.0.0.1:{closed_port()}/alive"
        thread = run(leader_elect=True, kopf_arguments={"liveness_endpoint": url}).thread
        eventually(lambda thread=thread: thread.lease)
        assert probed(url) == {"peering": "off"}
        leads.append(thread.leader)
    assert leads == [True, False]


def test_a_handler_that_turns_peering_on_beside_an_election_stops_the_manager(start, registry):
    @kopf.on.startup()
    def configure(settings, **_):
        settings.peering.standalone = False

    running = start(lambda manager: register(manager, registry), leader_elect=True)
    assert "turns kopf's peering on" in str(eventually(lambda: running.thread.failure))
