"""A real manager on a real cluster, which answers through the test's database.

Its records and snapshots are stored by direct calls, as collection has tests of its own.
"""

import pytest
from django.db import transaction

from controllers_app.ingest.reconciles import insert_reconciles
from controllers_app.models import Operator
from dashboard.collection.answering import Answerer
from dashboard.collection.bridge import PeriodicThread
from dashboard.collection.buffer import Dropped
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import Progress
from dashboard.collection.snapshots import save_snapshot
from pilothouse.local.data_folder import DataFolder
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.wire import decode, encode
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.manager_fixtures import *  # noqa: F403
from tests.support.page_fixtures import signed_in
from tests.support.things import Thing, do_nothing


class Live:
    def __init__(self, cluster, start, folder):
        self.cluster, self._start, self._folder = cluster, start, folder
        user = make.user("viewer")
        self.api, self.browser = Api(user), signed_in(user)
        self.loop, self._stored = None, 0

    def run(self, reconcile=do_nothing, *, kind=Thing, running=True, **options):
        self.host(lambda m: m.add_controller("thing", reconcile, kind=kind, **options), running)

    def host(self, setup, running=True):
        self.running = self._start(setup)
        thread = self.running.thread
        if running:
            self.running.wait_running()
        self.sync = PauseSync(thread, lambda: Progress(0, None, Dropped(), ""), folder=self._folder)
        self.loop = PeriodicThread("answerer", Answerer(thread).step, lambda: None, 5, lambda: 0.01)
        self.loop.start()
        self.report()

    def report(self):
        self.sync.step()
        save_snapshot(decode(encode(self.running.thread.snapshot()), Snapshot))
        records = self.cluster.reconciles[self._stored :]
        self._stored += len(records)
        with transaction.atomic():
            insert_reconciles(Operator.objects.get().pk, records)

    def why(self, name="a", kind="thing", **query):
        """The one controller's answer."""
        if self.loop:
            self.report()
        query = {"namespace": self.cluster.namespace} | query
        (answer,) = self.api.rows("explain/", kind=kind, name=name, **query)
        return answer

    def reaches(self, state, *arguments, **query):
        def check():
            answer = self.why(*arguments, **query)
            assert (answer["state"], answer["live"]) == (state, True), answer["message"]
            return answer

        return eventually(check)

    def stop(self):
        if self.loop:
            self.loop.stop()
            self.running.stop(grace=0)
            self.sync.sign_off()
            self.loop = None


@pytest.fixture
def live(transactional_db, cluster, start, settings, tmp_path):
    settings.ANSWER_WAIT = 20
    made = Live(cluster, start, DataFolder(tmp_path))
    yield made
    made.stop()
