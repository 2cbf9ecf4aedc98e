"""Orders of events that a real watch gives too rarely to wait for."""

from dataclasses import replace
from types import SimpleNamespace

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.journal import Journal
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Subject
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.hot_loop import HotLoops
from pilothouse.kube.selectors import Selector
from tests.support.findings import QUICK
from tests.support.things import Thing

KEY = ("default", "a")


def test_echoes_that_outlive_their_chain_are_no_loop_until_an_own_write_joins_them():
    always_busy = SimpleNamespace(is_busy=lambda key: True)
    controller = SimpleNamespace(
        registration=SimpleNamespace(kind=Thing, runs_kopf=False), queue=always_busy
    )
    loops = HotLoops(DiagnosisContext("operator", None, QUICK, {"thing": controller}))
    journal = Journal("thing", *KEY)
    journal.changes.add(("uid", "1"))
    echo = Cause("updated", Thing, KEY, ("status.seen",), writer="operator/sister", echo=True)
    own = replace(echo, paths=("status.at",), writer="operator/thing", own_write=True, echo=False)

    def paths_found(*causes):
        for _ in range(2 * QUICK.loop_repeats):
            work, subject = Work(KEY, list(causes)), Subject("thing", KEY)
            loops.ran(
                SimpleNamespace(work=work, subject=subject, journal=journal, is_aside=False), None
            )
        return [found["paths"] for found in loops.findings()]

    assert paths_found(echo) == []
    assert paths_found(echo, own) == [["status.at"]]


def test_a_change_counts_once_towards_a_fight_whichever_informer_hears_it_first():
    fights = FieldFights(DiagnosisContext("operator", None, QUICK))
    lagging, leading = (Informer(Thing, Selector(), "", fights.changed) for _ in range(2))

    def entry(version):
        claim = {"manager": f"writer-{version % 2}", "fieldsV1": {"f:spec": {"f:size": {}}}}
        metadata = {"uid": "1", "resourceVersion": str(version), "managedFields": [claim]}
        return CachedObject(
            Thing.new("a", "default", metadata=metadata, spec={"size": version % 2})
        )

    def deliver(informer, version):
        fights.changed(informer, Change("updated", entry(version), entry(version - 1)))

    deliver(lagging, 2)
    for informer in (leading, lagging):
        for version in range(3, 3 + QUICK.fight_returns):  # one too few
            deliver(informer, version)
    assert list(fights.findings()) == []

    deliver(lagging, 3 + QUICK.fight_returns)
    assert [found["writers"] for found in fights.findings()] == [["writer-0", "writer-1"]]
