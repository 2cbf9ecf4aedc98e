"""A pause that has ended counts against no handler's timeout."""

import json
from datetime import timedelta

import kopf
import pytest
from django.utils import timezone

from controllers_app import actions
from controllers_app.models import Pause
from dashboard.collection.buffer import Dropped
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import Progress
from pilothouse.kopf.pause_history import PauseHistory
from pilothouse.local.data_folder import DataFolder
from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.kopf import THINGS, called
from tests.support.things import Thing


def test_a_pause_counts_from_the_moment_that_it_expires(monkeypatch):
    history, pause = PauseHistory(), PauseScope(1, "things", expires_at=160, since=100)
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 130)
        history.update([pause])
        assert history.seconds_paused(("", "a"), 0) == 0
    assert history.seconds_paused(("", "a"), 110) == 50


@pytest.mark.django_db(transaction=True)
def test_a_pause_that_ended_before_the_start_uses_up_no_timeout(cluster, client, run, tmp_path):
    @kopf.on.create(THINGS, timeout=3600)
    def slow(**_):
        pass

    began = timezone.now() - timedelta(hours=2)
    progress = json.dumps({"started": began.isoformat(), "retries": 1, "purpose": "create"})
    client.create(Thing.new("a", annotations={"kopf.zalando.org/slow": progress}))
    earlier = make.Reporter(controllers=[make.controller("things")])
    earlier.stop()
    actions.pause(earlier.controller("things"), by="ann", reason="migration")
    Pause.objects.update(created_at=began + timedelta(minutes=1), ended_at=timezone.now())

    thread = run(name="shop", await_pauses=True).thread
    sync = PauseSync(thread, lambda: Progress(0, None, Dropped(), ""), folder=DataFolder(tmp_path))
    (record,) = eventually(lambda: sync.step() or called(cluster, "slow"))
    assert (record["outcome"], record["error"]) == ("success", "")
