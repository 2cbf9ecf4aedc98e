"""How long a request waits for managers that do not answer."""

from types import SimpleNamespace

import pytest

from controllers_app.explain import manager_client
from controllers_app.explain.kinds import known_kinds
from controllers_app.fleet.status import Fleet
from controllers_app.models import ExplainRequest
from tests.support import factories as make
from tests.support.clocks import StoppedClock

pytestmark = pytest.mark.django_db


def test_each_manager_gets_the_whole_wait_but_a_silent_one_only_once(settings, monkeypatch):
    clock, shop, other = StoppedClock(), make.Reporter(), make.Reporter("other")
    stopped_time = SimpleNamespace(monotonic=clock.now, sleep=clock.advance)
    monkeypatch.setattr(manager_client, "time", stopped_time)
    settings.ANSWER_WAIT = 0.2
    client = manager_client.ManagerClient(Fleet())
    clock.advance(60)  # The request's other queries are slow.

    began = clock.now()
    for name, manager in (("first", shop), ("second", shop), ("third", other)):
        assert client.ask([manager.operator_id], "explain", known_kinds(), "default", name) == {}
    assert {each.question["name"] for each in ExplainRequest.objects.all()} == {"first", "third"}
    assert clock.now() - began == pytest.approx(0.4, abs=0.05)
