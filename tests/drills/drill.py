"""One drill: traffic in a namespace of its own, and the checks that every drill makes."""

import uuid
from contextlib import contextmanager

from pilothouse import Kind
from tests.drills.ledger import Ledger, overlaps, read_calls, stored_ids
from tests.drills.tallied import ConfigMap, Widget
from tests.drills.traffic import Traffic
from tests.drills.waiting import until

ROUNDS = 5  # of traffic, to show that something goes on or is held


class Drill:
    def __init__(self, installation):
        self.installation = installation
        self.client, self.web = installation.client, installation.web
        self.namespace = f"drill-{uuid.uuid4().hex[:8]}"
        self.traffic = Traffic(self.client, self.namespace)
        self._held = set()

    def __enter__(self):
        self.installation.wait_until_idle()
        self.client.create(Kind("v1", "Namespace").new(self.namespace))
        self.traffic.start()
        return self

    def __exit__(self, *exception):
        self.traffic.stop()

    def calls(self, handler=None):
        calls = read_calls(self.installation.tally, self.namespace)
        return [call for call in calls if handler in (None, call.handler)]

    def ledger(self):
        stored = stored_ids(self.web, self.namespace)  # first, since a call precedes its record
        return Ledger(self.calls(), stored)

    def unconverged(self):
        return {
            widget["metadata"]["name"]
            for widget in self.client.list(Widget, self.namespace)
            if widget.get("status") != {"observedGeneration": widget["metadata"]["generation"]}
        }

    def order(self, controller, name, **data):
        """Give work to the `flood` or `complain` controller."""
        labels = {"drill": controller}
        return self.client.apply(ConfigMap.new(name, self.namespace, labels=labels, data=data))

    def admission_goes_on(self):
        enough = self.traffic.rounds + ROUNDS
        until(lambda: self.traffic.rounds >= enough)

    def work_goes_on(self):
        """New Widgets are admitted or refused, and those admitted are reconciled."""
        self.admission_goes_on()
        made = {widget["metadata"]["name"] for widget in self.client.list(Widget, self.namespace)}
        until(lambda: not (made - self._held) & self.unconverged())

    def storing_goes_on(self):
        """Every call made so far gets its record."""
        so_far = {call.id for call in until(self.calls)}
        until(lambda: so_far <= set(stored_ids(self.web, self.namespace)))

    @contextmanager
    def pause(self, **scope):
        """Pause the Widgets of this drill. Yields a function that reads the pause's state."""
        (controller,) = [row for row in self.web.results("controllers/") if row["name"] == "widget"]
        body = {"controller": controller["id"], "namespace": self.namespace, "reason": "drill"}
        response = self.web.request("POST", "pauses/", json=body | scope)
        assert response.status_code == 201, response.text
        path = f"pauses/{response.json()['id']}/"
        try:
            yield lambda web=self.web: web.request("GET", path).json()["state"]
        finally:
            assert self.web.request("DELETE", path).ok

    def pause_holds(self, state):
        """Once it reads `paused`, Widgets are still admitted and none is reconciled."""
        until(lambda: state() == "paused")
        before = self.calls("widget")
        self.admission_goes_on()
        assert len(self.unconverged()) >= ROUNDS - 1
        assert self.calls("widget") == before

    @contextmanager
    def one_held(self):
        """One Widget is paused with an edit waiting, and must not be run until the block ends."""

        def runs():
            return [call for call in self.calls("widget") if call.name == "held"]

        held = self.client.create(Widget.new("held", self.namespace, spec={"size": 1}))
        self.work_goes_on()
        with self.pause(name="held") as state:
            until(lambda: state() == "paused")
            before = runs()
            self.client.patch(held, {"spec": {"size": 2}})
            self._held = {"held"}
            yield state
            self.work_goes_on()
            assert state() == "paused"
            assert runs() == before
        self._held = set()

    def finish(self, *, may_lose=lambda ledger: False, may_disturb=False):
        """End the traffic and check the books. `may_lose` says if the losses are those allowed."""
        self.work_goes_on()
        self.traffic.stop()
        until(lambda: not self.unconverged())
        self.installation.wait_until_idle()

        def balanced():
            ledger = self.ledger()
            assert ledger.lost == [] or may_lose(ledger), f"{len(ledger.lost)} lost: {ledger.lost}"
            return ledger

        ledger = until(balanced)
        print(f"{len(ledger.kept)} records kept, {len(ledger.lost)} lost")
        assert {"widget", "validate"} <= {call.handler for call in ledger.kept}
        assert (ledger.doubled, ledger.invented) == ([], set())
        assert overlaps(self.calls()) == []
        assert may_disturb or self.traffic.surprises == []
        return ledger
