"""After any series of events, the findings are those that the events call for, in every view."""

import random
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from controllers_app import actions
from controllers_app.acknowledging import acknowledge, withdraw
from controllers_app.models import Finding, Manager, Pause
from tests.support import factories as make
from tests.support.consistency import assert_one_story
from tests.support.page_fixtures import signed_in

CHECK = {"name": "db", "source": "", "liveness": False, "passing": False, "detail": "Refused"}


class World:
    """What is really wrong with one operator, and the manager that reports on it."""

    def __init__(self, rng):
        self.rng = rng
        self.failing, self.has_conflict, self.has_failing_check = set(), False, False
        self.outage = ""
        self.manager = make.Reporter(data_folder="here")

    def fail(self):
        self.failing.add(self.rng.choice("abcd"))

    def fix(self):
        self.failing.discard(self.rng.choice(sorted(self.failing) or "a"))

    def toggle_conflict(self):
        self.has_conflict = not self.has_conflict

    def toggle_check(self):
        self.has_failing_check = not self.has_failing_check

    def toggle_pause(self):
        if pause := Pause.objects.active().first():
            actions.resume(pause, by="ada")
        else:
            actions.pause(self.manager.controller(), by="ada", reason="why")

    def toggle_acknowledgement(self):
        if findings := list(Finding.objects.open().order_by("pk")):
            finding = self.rng.choice(findings)
            if finding.acknowledged:
                withdraw(finding, by="ada")
            else:
                acknowledge(finding, by="ada", reason="known")

    def toggle_outage(self):
        if not self.outage:
            self.outage = self.rng.choice(["manager-silent", "operator-stopped", "history-late"])
        else:
            self.restart()

    def restart(self):
        self.manager.stop()
        self.manager, self.outage = make.Reporter(data_folder="here", **self._snapshot()), ""

    def let_a_minute_pass(self):
        make.age_findings(60)
        Manager.objects.update(started_at=F("started_at") - timedelta(minutes=1))
        Manager.objects.exclude(exit="").update(last_seen=timezone.now() - timedelta(minutes=1))
        if self.outage == "manager-silent":
            self.manager.go_silent()
        elif self.outage == "operator-stopped":
            self.manager.stop()
        elif self.outage == "history-late":
            self.manager.heartbeat()
            self.manager.fall_behind()
        else:
            self.manager.report(**self._snapshot())

    def _snapshot(self):
        objects = [("default", name) for name in sorted(self.failing)]
        failing = make.finding("failing", severity="error", objects=objects)
        return {
            "findings": [failing] if objects else [],
            "conflicts": [make.conflict()] * self.has_conflict,
            "checks": [CHECK] * self.has_failing_check,
        }

    def expected_codes(self):
        holds = {
            "failing": self.failing,
            "conflict": self.has_conflict,
            "check-failing": self.has_failing_check,
            "paused": Pause.objects.active().exists(),
        }
        return sorted(code for code, is_so in holds.items() if is_so)


EVENTS = (
    *(World.fail, World.fail, World.fix, World.fix, World.toggle_conflict, World.toggle_check),
    *(World.toggle_pause, World.toggle_acknowledgement, World.toggle_acknowledgement),
    *(World.toggle_outage, World.toggle_outage, World.restart),
)


@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(2))
def test_every_view_agrees_with_the_others_and_with_what_is_wrong(seed):
    rng = random.Random(seed)
    world, browser = World(rng), signed_in(make.user("viewer"))
    before = {}
    for _ in range(25):
        event = rng.choice(EVENTS)
        event(world)
        world.let_a_minute_pass()
        findings = assert_one_story(browser.get)
        now = {each["code"]: each for each in findings}
        assert len(now) == len(findings), "One cause has two findings."
        if world.outage:
            # Nobody can look, so nothing that a manager had reported may be called resolved.
            assert world.outage in now
            assert before.keys() & {"failing", "conflict", "check-failing"} <= now.keys()
        else:
            # A new manager cannot tell whether a paused object would still fail.
            sure = {code: each for code, each in now.items() if not each["stale"]}
            assert sure == now or (now.keys() - sure == {"failing"} and "paused" in now)
            assert sorted(sure) == world.expected_codes()
            names = {each["name"] for each in sure.get("failing", {"objects": []})["objects"]}
            assert names == world.failing
        for code, finding in now.items():
            assert finding["id"] == before.get(code, finding)["id"], "It has been replaced."
            if finding["acknowledged"] and event is not World.toggle_acknowledgement:
                assert before[code]["acknowledged"]
        before = now
