"""One operator and one series of edits give the same results under `kopf run` and Pilothouse."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from difflib import unified_diff

import kopf
import pytest

from pilothouse.testing import Cluster, eventually
from tests.parity.series import HAS_SELECTORS, LAST_HANDLED, STEPS, play
from tests.parity.side import KOPF, WEBHOOK_CONFIGURATIONS, Peering, Side
from tests.support.command import PILOTHOUSE
from tests.support.things import CRD, crd

pytestmark = pytest.mark.product

# The program for each of the four starts in the series.
COMMANDS = {
    "kopf": [KOPF, KOPF, KOPF, KOPF],
    "pilothouse": [PILOTHOUSE, PILOTHOUSE, KOPF, PILOTHOUSE],
}

CREATED = ["create 0", "field 0"]
UPDATED = ["update 0", "field 0"]
WORKING = {
    "steady/daemon": ["daemon started"],
    "steady/thread": ["thread started"],
    "steady/hourly": ["hourly 0", "hourly 1"],
}
STARTED = WORKING | {
    "operator": ["startup 0", "login 0"],
    "ruby": ["index 0", "event None"],
    "early": [*UPDATED, "resume 0"],
}
STOPPED = {
    "operator": ["cleanup 0"],
    "steady/daemon": ["daemon OPERATOR_EXITING"],
    "steady/thread": ["thread OPERATOR_EXITING"],
}
# Calls that each step must have, so that two operators that do nothing cannot pass. Each call is a
# handler, and then a daemon's state, an event's type, an admission's operation or else the retry.
EXPECTED = {
    "first start": {"operator": ["startup 0", "login 0", "probe 0"], "early": CREATED},
    "index": {
        "sky": [
            *("index 0", "event ADDED", "index 0", "event MODIFIED", "event MODIFIED"),
            *("index 0", "event MODIFIED", "event DELETED"),
        ]
    },
    "selectors": {
        "shy": ["index 0", "event ADDED", "event DELETED", "index 0", "event ADDED"]
        if HAS_SELECTORS
        else ["index 0", "event ADDED", *["index 0", "event MODIFIED"] * 2],
        "unseen": [],
    },
    "burst": {"notice": ["event MODIFIED"] * 10},
    "life cycle": {
        "plain": [*CREATED, *UPDATED, *UPDATED, "update 0", *UPDATED, "delete 0", "delete 1"],
        "plain/watch": ["watch ADDED", *["watch MODIFIED"] * 4, "watch DELETED"],
    },
    "filters": {
        "ignored": [],
        "noted": ["annotated 0"],
        "huge": ["big 0"],
        "lamp": ["lit 0"],
        "adopted": CREATED,
    },
    "retries": {
        "temporary": ["fail 0", "fail 1", "fail 2"],
        "arbitrary": ["fail 0", "fail 1"],
        "permanent": ["fail 0"],
        "spent": ["fail 0", "fail 1", "fail 2"],
        "patient": ["wait 0"],
    },
    "sub-handlers": {"box": ["assemble 0", "base 0", "assemble 1", "lid 0", "assemble 2", "lid 1"]},
    "timers and daemons": WORKING | {"brief/daemon": ["daemon started", "daemon FILTERS_MISMATCH"]},
    "webhooks": {
        "good": [
            "mutate CREATE",
            "validate CREATE",
            "accept 0",
            "mutate UPDATE",
            "validate UPDATE",
        ],
        "negative": ["mutate CREATE", "validate CREATE"],
    },
    "first stop": STOPPED,
    "restart": STARTED | {"patient": ["wait 1"], "late-1": CREATED},
    "freeze": {
        "operator": ["probe 0"],
        "steady/daemon": ["daemon OPERATOR_PAUSING"],
        "steady/thread": ["thread OPERATOR_PAUSING"],
        "early": [],
        "early/watch": [],
        "frozen": [],
    },
    "thaw": WORKING | {"early": UPDATED, "frozen": CREATED},
    "second stop": STOPPED,
    "switch to kopf": STARTED | {"patient": ["wait 2"], "late-1": ["delete 0", "delete 1"]},
    "third stop": STOPPED,
    "switch back": STARTED | {"patient": ["wait 3"], "frozen": ["resume 0"]},
    "last stop": STOPPED,
}


@pytest.fixture(scope="module")
def results(control_plane, tmp_path_factory):
    """Play the series on both sides at once, and return what happened in each one's steps."""
    with ExitStack() as stack:
        sides = {
            name: Side(
                stack.enter_context(Cluster(control_plane)), tmp_path_factory.mktemp(name), each
            )
            for name, each in COMMANDS.items()
        }
        crds = [crd(Peering, status=False), *(c for side in sides.values() for c in side.crds)]
        manifest = tmp_path_factory.mktemp("parity") / "crds.json"
        manifest.write_text(json.dumps({"kind": "List", "items": crds}))
        sides["kopf"].cluster.apply(manifest)
        stack.callback(remove_what_other_tests_would_see, sides)
        with ThreadPoolExecutor() as threads:
            list(threads.map(play, sides.values()))
    return {name: side.steps for name, side in sides.items()}


def remove_what_other_tests_would_see(sides):
    """Any kopf operator takes part in peering once the CRD for it is installed."""
    for side in sides.values():
        for kind in WEBHOOK_CONFIGURATIONS:
            if configuration := side.find(kind, side.group):
                side.client.delete(configuration)
    side.delete(CRD, "kopfpeerings.kopf.dev")
    eventually(lambda: not side.find(CRD, "kopfpeerings.kopf.dev"))


@pytest.fixture
def hosted(results):
    return results["pilothouse"]


@pytest.mark.parametrize("step", STEPS)
def test_both_commands_do_the_same(results, step):
    ours, theirs = (
        json.dumps(results[side][step], indent=1, sort_keys=True) for side in ("pilothouse", "kopf")
    )
    if ours != theirs:
        lines = unified_diff(
            theirs.split("\n"), ours.split("\n"), "kopf", "pilothouse", n=12, lineterm=""
        )
        pytest.fail("\n".join(lines), pytrace=False)


@pytest.mark.parametrize("step", STEPS)
def test_the_expected_handlers_are_called(hosted, step):
    def in_short(call):
        detail = next(call[key] for key in ("state", "type", "operation", "retry") if key in call)
        return f"{call['handler']} {detail}"

    calls = hosted[step]["calls"]
    found = {name: [in_short(call) for call in calls.get(name, ())] for name in EXPECTED[step]}
    assert found == EXPECTED[step]


def test_the_operator_gets_the_installed_kopf(hosted):
    assert hosted["first start"]["calls"]["operator"][0]["kopf"] == kopf.__version__


def test_the_arguments_of_calls_are_compared(hosted):
    _, field = hosted["thaw"]["calls"]["early"]
    assert (field["reason"], field["old"], field["new"]) == ("update", 11, 3)
    assert (field["diff"], field["param"]) == ([["change", [], 11, 3]], "size")
    assert field["index"]["red"] == ["ruby"]
    assert hosted["life cycle"]["calls"]["plain"][-1]["memo"] == {
        "greeting": "hello",
        "first_size": 1,
    }
    assert hosted["timers and daemons"]["facts"]["ticks"] == [{"pace": 1}, {"pace": 2}]


def test_what_kopf_writes_is_compared(hosted):
    objects, facts = hosted["last stop"]["objects"], hosted["last stop"]["facts"]
    metadata = objects["early"]["metadata"]
    assert list(metadata["annotations"]) == [LAST_HANDLED]
    assert metadata["finalizers"] == ["kopf.zalando.org/KopfFinalizerMarker"]
    assert [entry["manager"] for entry in metadata["managedFields"]] == ["kopf", "test"]
    assert objects["early"]["status"]["create"] == {"size": 1}
    assert objects["good"]["status"] == {"accept": "accepted"}
    assert "kopf Warning Fragile Handle with care." in facts["events"]["early"]
    assert "kopf Normal Logging Made a widget of size 1." in facts["events"]["early"]
    assert facts["exit status"] == 0


def test_webhooks_change_and_deny(hosted):
    objects, facts = hosted["webhooks"]["objects"], hosted["webhooks"]["facts"]
    assert objects["good"]["spec"] == {"count": 1, "currency": "EUR"}
    assert facts["good"] == {"status": 0, "stderr": "Warning: The price is in EUR.\n"}
    assert "denied the request: The count is negative." in facts["negative"]["stderr"]
    assert objects.keys().isdisjoint({"negative", "unlucky"})
    assert len(facts["configurations"]) == 2
    assert hosted["first stop"]["facts"]["configurations"] == []


def test_the_liveness_url_answers_with_the_probes_even_during_a_freeze(hosted):
    for step in ("first start", "freeze"):
        status, _, body = hosted[step]["facts"]["liveness"]
        assert status == 200
        assert "red" in json.loads(body)["shades"]


def test_the_operator_is_a_peer_until_it_stops(hosted):
    facts = hosted["freeze"]["facts"]
    assert facts["before"] == {"ourselves": {"priority": 10, "lifetime": 6, "lastseen": "TIME"}}
    assert facts["during"].keys() == {"ourselves", "rival"}
    assert facts["ticks"] == 0
    assert not hosted["second stop"]["facts"]["peers"]
