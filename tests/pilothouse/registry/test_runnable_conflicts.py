"""One name, given to more than one runnable."""

import pytest

from pilothouse import Manager
from pilothouse.testing import eventually


async def sweep(client):
    pass


async def count(client):
    pass


def conflicts_of(*registrations):
    manager = Manager()
    for name, run, leader_only in registrations:
        manager.add_runnable(name, run, leader_only=leader_only)
    return manager.registry.conflicts()


def test_one_function_under_two_names_is_no_conflict():
    assert conflicts_of(("a", sweep, True), ("b", sweep, True)) == []


def test_the_same_runnable_again_is_a_harmless_repeat():
    (conflict,) = conflicts_of(("a", sweep, True), ("a", sweep, True))
    assert (conflict["code"], conflict["severity"]) == ("duplicate-runnable", "info")
    assert [claimant["serving"] for claimant in conflict["claimants"]] == [True, False]


@pytest.mark.parametrize(
    ("run", "leader_only", "difference"),
    [
        (count, True, "function"),
        (sweep, False, "leader_only"),
        (count, False, "function, leader_only"),
    ],
)
def test_different_namesakes_are_a_warning_that_says_how_they_differ(run, leader_only, difference):
    (conflict,) = conflicts_of(("a", sweep, True), ("a", run, leader_only))
    assert (conflict["code"], conflict["severity"]) == ("shared-runnable-name", "warning")
    assert f"differ in: {difference}. All run." in conflict["message"]
    claimants = [(claimant["name"], claimant["serving"]) for claimant in conflict["claimants"]]
    assert claimants == [("sweep", True), (run.__name__, True)]


def test_each_different_namesake_runs_once(start):
    ran = []

    async def first(client):
        ran.append("first")

    async def second(client):
        ran.append("second")

    def setup(manager):
        for run in (first, second, second, first):
            manager.add_runnable("task", run)

    snapshot = start(setup).thread.snapshot
    eventually(lambda: {each["state"] for each in snapshot()["runnables"]} == {"finished"})
    assert ran == ["first", "second"]
    codes = [conflict["code"] for conflict in snapshot()["conflicts"]]
    assert codes == ["shared-runnable-name", "duplicate-runnable", "duplicate-runnable"]
