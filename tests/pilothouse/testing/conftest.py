import pytest

from tests.support.manager_fixtures import *  # noqa: F403
from tests.support.things import Thing


@pytest.fixture
def operate(cluster):
    """Starts a controller of Things named `things`, and creates a Thing of each name."""

    def operate(reconcile, names=("a",), **options):
        things = [cluster.client.create(Thing.new(name)) for name in names]
        cluster.run(lambda m: m.add_controller("things", reconcile, kind=Thing, **options))
        return things

    return operate
