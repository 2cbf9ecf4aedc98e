"""Feeds detectors a scripted series of runs and changes, with no cluster and a stopped clock."""

from collections import deque
from types import SimpleNamespace

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.journal import Journal, bounded_paths
from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Queue, Timer, Work
from pilothouse.controller.run import ObjectRef
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.kube.diff import changed_paths
from pilothouse.kube.selectors import Selector
from pilothouse.kube.stored_differences import WriteStyle
from tests.support.clocks import StoppedClock
from tests.support.things import Thing

KEY = ("default", "a")


def _controller(name, clock):
    registration = SimpleNamespace(
        name=name,
        kind=Thing,
        workers=1,
        timeout=None,
        runs_ansible=False,
        progress_deadline=None,
        runs_kopf=False,
        rate=None,
    )
    activity = SimpleNamespace(
        registration=registration,
        field_manager=f"operator/{name}",
        queue=Queue(clock.now),
        sources=SimpleNamespace(primary={}, own=lambda key: None),
        blocker=None,
        runs={},
        streaks={},
        fixes={},
        possible_changes={},
        durations=deque(),
        made=lambda stamp: False,
        will_run=lambda key: True,
        pauses_on=lambda key: [],
        next_run_at=lambda key: None,
        read_clean_up=None,
        clean_up=lambda key: Activity.clean_up(activity, key),
    )
    return activity


class Script:
    """Has the controllers `thing` and `other`, and an informer that observes Things."""

    def __init__(self, *detectors):
        self.clock = StoppedClock()
        self.informer = Informer(Thing, Selector(), "", lambda informer, change: None)
        controllers = {name: _controller(name, self.clock) for name in ("thing", "other")}
        connection = SimpleNamespace(cache=None)
        context = DiagnosisContext("operator", connection, self.clock, controllers, {self.informer})
        self.controllers, self.controller = controllers, controllers["thing"]
        self.detectors = [each(context) for each in detectors]
        self.own_writes = []  # The causes that the last run's writes would lead to.
        self.codes = set()  # The codes of all findings so far.
        self._objects, self._versions = {}, 0

    def findings(self):
        found = [each for detector in self.detectors for each in detector.findings()]
        self.codes |= {each["code"] for each in found}
        return found

    def write(self, content, kind=Thing, name="a", *, stored=None):
        """Return a write that sets the object's content. No content deletes the object."""
        old = self._objects.pop((kind, name), None)
        self._versions += 1
        metadata = old["metadata"] if old else {"name": name, "uid": str(self._versions)}
        new = {**(stored or content or {}), "metadata": metadata}
        if content is not None:
            self._objects[kind, name] = new
        return Written(
            SimpleNamespace(kind=kind, has_status=False),
            ("default", name),
            WriteStyle.APPLY,
            is_status=False,
            sent=content or {},
            stored=new,
            changed=[] if content is None else changed_paths(old, new) if old else None,
            warnings=[],
            is_creation=old is None and content is not None,
            is_deletion=content is None,
        )

    def run(
        self,
        *writes,
        causes=(),
        delay=None,
        timer="requeue",
        takes=0.1,
        waited=0,
        key=KEY,
        controller="thing",
        outcome=None,
        waiting_for="",
        uid="uid",
    ):
        """Make one run, which asks for the next one after `delay` seconds."""
        run = SimpleNamespace(
            ref=ObjectRef(controller, key),
            work=Work(key, list(causes), ready_at=-waited),
            journal=Journal(controller, *key),
            uid=uid,
            waiting_for=waiting_for,
            began=0,
            started_at=self.clock.now(),
            is_background=False,
            outcome=outcome or ("success" if delay is None else "requeue"),
            asked_delay=delay,
            next_run=None if delay is None else Timer(0, timer),
        )
        self.clock.advance(takes)
        self.own_writes = []
        for each in writes:
            run.journal.add_read(each.resource.kind, each.key[1])
            if each.changed != [] or each.is_deletion:
                run.journal.changes.add((each.uid, "1"))
                paths = tuple(bounded_paths(each.changed or [])[0])
                event = "updated" if paths else "deleted" if each.is_deletion else "created"
                self.own_writes.append(Cause(event, *each.target, paths, own_write=True))
            for detector in self.detectors:
                detector.wrote(run, each)
        for detector in self.detectors:
            detector.ran(run, None)

    def change(self, content, *, by="someone", after=0, name="a", event="updated"):
        """Deliver a change to an observed Thing, and return it."""
        self.clock.advance(after)
        self._versions += 1
        metadata = {"name": name, "namespace": "default", "uid": name}
        metadata |= {"resourceVersion": str(self._versions), **content.get("metadata", {})}
        old = self._objects.get((None, name), CachedObject({"metadata": metadata}))
        new = self._objects[None, name] = CachedObject({**content, "metadata": metadata})
        change = Change(event, new, old if event == "updated" else None)
        vars(change)["writer"] = by
        for detector in self.detectors:
            detector.changed(self.informer, change)
        return change
