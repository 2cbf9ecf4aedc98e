"""A controller with much trouble costs a quiet neighbour no finding."""

import pytest
import yaml

from pilothouse import TerminalError
from pilothouse.controller.outcomes import origin_of
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector
from pilothouse.diagnosis.diagnosis import Diagnosis
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.limits import within_limits
from pilothouse.diagnosis.loops import Spinning
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import MAX_FINDINGS_ALIKE, MAX_OBJECTS_IN_ALL, finding
from tests.support.findings import findings, raised
from tests.support.scripts import Script
from tests.support.things import ConfigMap, Thing


def test_errors_of_one_type_from_one_line_are_one_finding(client, start):
    async def noisy(request, client):
        host = request.name.encode().hex().translate(str.maketrans("0123456789", "ghijklmnop"))
        if request.name == "elsewhere":
            raise TerminalError(f"{host}.example.com has no such user")
        raise TerminalError(f"{host}.example.com does not answer")

    async def quiet(request, client):
        raise TerminalError("no such size")

    def setup(manager):
        manager.add_controller("noisy", noisy, kind=Thing)
        manager.add_controller("quiet", quiet, kind=ConfigMap)

    for name in ("elsewhere", *(f"db-{number}" for number in range(30))):
        client.create(Thing.new(name))
    running = start(setup)
    many = raised(running, "failing", "does not answer", count=30)
    assert "their messages are not all the same" in many["message"]
    raised(running, "failing", "has no such user", count=1)

    client.create(ConfigMap.new("a"))
    assert "not all the same" not in raised(running, "failing", "no such size")["message"]
    assert len(findings(running)) == 3


def found(controller, cause, objects=1, code="failing"):
    return finding(
        code,
        "error",
        [controller, cause],
        message=f"Cause {cause}.",
        fix="",
        since=cause,
        controllers=[controller],
        kind=Thing,
        objects=[(str(cause), str(number)) for number in range(objects)],
    )


def test_a_thousand_causes_take_no_finding_and_no_object_from_a_neighbour():
    noise = [found("noisy", cause, objects=200) for cause in range(1000)]
    others = [found("quiet", 5000, objects=900), found("noisy", 6000, code="hot-loop")]
    *noisy, quiet, other_code = within_limits([*noise, *others])

    assert (quiet["controllers"], len(quiet["objects"])) == (["quiet"], 900)
    assert other_code["code"] == "hot-loop"
    assert len(noisy) == MAX_FINDINGS_ALIKE
    assert noisy[-1]["message"].startswith("There are 981 more findings like this one")
    assert [each.get("is_summary", False) for each in noisy] == [False] * 19 + [True]
    assert sum(each["count"] for each in noisy) == 200_000
    named = sum(len(each["objects"]) for each in (*noisy, quiet, other_code))
    assert MAX_OBJECTS_IN_ALL - len(noisy) < named <= MAX_OBJECTS_IN_ALL  # Shares are rounded down.


@pytest.mark.parametrize(("spinner", "is_shown"), [("noisy", False), ("quiet", True)])
def test_a_finding_hides_only_those_of_its_own_controller(start, spinner, is_shown):
    class Losing(Detector):
        code, hides = "lost-write", ("spinning",)

        def findings(self):
            return [found("noisy", 1, code=self.code)]

    class Spins(Detector):
        code = "spinning"

        def findings(self):
            return [found(spinner, 1, code=self.code)]

    async def reconcile(request, client):
        pass

    def setup(manager):
        for name in ("noisy", "quiet"):
            manager.add_controller(name, reconcile, kind=Thing)

    def report(runtime):
        return Diagnosis(runtime._context, [], lambda: True, [Losing, Spins]).report()

    codes = [each["code"] for each in start(setup).thread.call(report).findings]
    assert codes == ["lost-write", *["spinning"] * is_shown]


def test_the_owner_that_fills_a_table_loses_its_own_least_recent_entries():
    table = FairTable(4)
    table.put("quiet", 0, owner="quiet")
    for key in "abc":
        table.put(key, 0, owner="noisy")
    assert (table.has_room_for("noisy"), table.has_room_for("quiet")) == (False, True)
    table.get("a")
    table.put("d", 0, owner="noisy")
    assert list(table) == ["quiet", "a", "c", "d"]
    table.put("new", 0, owner="new")
    assert list(table) == ["quiet", "a", "d", "new"]


def test_an_object_is_found_spinning_beside_a_controller_that_fills_the_table():
    script = Script(Spinning)
    for number in range(MAX_TRACKED + 1):
        script.run(key=("default", str(number)), delay=0, controller="other", takes=0)
    for _ in range(120):
        script.run(delay=0)
    assert [each["controllers"] for each in script.findings()] == [["thing"]]


def test_a_fight_is_found_while_another_writer_changes_more_objects_than_are_tracked(monkeypatch):
    monkeypatch.setattr("pilothouse.diagnosis.field_fight.MAX_TRACKED", 10)
    script = Script(FieldFights)
    for number in range(20):
        script.change({"spec": {"size": number % 2}}, by=("ann", "bob")[number % 2], after=1)
        for busy in range(20):
            script.change({"spec": {"size": 1}}, by="operator/noisy", name=f"busy-{number}-{busy}")
    assert [each["writers"] for each in script.findings()] == [["ann", "bob"]]


def test_the_origin_of_an_installed_operators_error_is_its_own_last_line():
    def origin(text):
        with pytest.raises(yaml.YAMLError) as caught:
            yaml.safe_load(text)  # PyYAML stands in for an operator in site-packages
        return origin_of(caught.value.with_traceback(caught.tb.tb_next))

    assert origin("*ash") == origin("*birch")
    assert origin("*ash") != origin("[&a 1, &a 2]")
