"""An operator is never run on more namespaces than its variables or its own code ask for."""

import sys
import threading

import kopf.cli
import pytest

from pilothouse.cli import arguments, kopf_options, run
from pilothouse.cli.plan import plan_operator
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import self_start
from pilothouse.kopf.kubeconfig import NOWHERE
from pilothouse.kube.config import ClusterConfig
from pilothouse.testing import eventually
from tests.support.kopf import THINGS

URL = "http://127.0.0.1:8080/healthz"
HANDLERS = f"""
import asyncio, threading, kopf

@kopf.on.create("{THINGS}")
def made(**_): ...
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(self_start, "_guard", None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(ClusterConfig, "load", lambda *_: NOWHERE)

    def plan(*words, ending="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"KOPF_RUN_{name}", value)
        (file := tmp_path / "kopf_shop.py").write_text(HANDLERS + ending)
        sys.modules.pop("kopf_shop", None)
        return plan_operator(arguments.parse("run", run, [str(file), *words]))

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
        "kopf.run(namespaces=['shop'])",
        "try: asyncio.run(kopf.operator(namespace='shop'))\nexcept BaseException: pass",
        "def setup(manager): asyncio.run(kopf.spawn_tasks(namespaces=['shop']))",
    ],
)
def test_an_operator_that_starts_kopf_itself_is_refused(plan, ending):
    with pytest.raises(StartupError, match=r"^The operator starts kopf itself.* --namespace shop"):
        plan(ending=ending)


def test_a_main_that_names_namespaces_needs_them_to_be_given(plan):
    ending = "if __name__ == '__main__': kopf.run(namespaces=['shop'])"
    with pytest.raises(StartupError, match=r"kopf_shop.py:6 gives kopf its namespaces"):
        plan(ending=ending)
    assert plan("--namespace=shop", ending=ending).options.keywords["namespaces"] == ("shop",)
    assert plan(ending=ending, CLUSTERWIDE="true").options.keywords["namespaces"] == ()


def test_a_thread_that_starts_kopf_later_stops_the_manager(start, plan):
    loaded = plan().manager.registry.kopf
    running = start(lambda manager: setattr(manager.registry, "kopf", loaded)).wait_running()

    def start_kopf():
        with pytest.raises(SystemExit):
            kopf.run(namespaces=["shop"])

    threading.Thread(target=start_kopf).start()
    assert "starts kopf itself" in str(eventually(lambda: running.thread.failure))
