from importlib.metadata import version

from packaging.version import Version

from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.things import GROUP, Thing

THINGS = f"things.v1.{GROUP}"
STRICTS = f"stricts.v1.{GROUP}"
ALL_THINGS = PauseScope(1, "things")


def since_kopf(first):
    """Leave a test out if the installed kopf is older than the feature that it tests."""
    return lambda test: test if Version(version("kopf")) >= Version(first) else None


def pause(running, scope=ALL_THINGS):
    """Pause, and wait until no handler in the scope is running."""
    eventually(lambda: running.thread.set_pauses([scope]) == {scope.id: []}, what="paused")


def called(cluster, handler):
    """The records of a handler's calls so far."""
    return [
        record
        for record in list(cluster.reconciles)
        if any(task["name"] == handler for task in record["tasks"])
    ]


def runs_of(cluster, handler, count=1):
    eventually(lambda: len(called(cluster, handler)) >= count, what=f"{count} calls of {handler}")
    return called(cluster, handler)


def explained(running, cluster, name, state=None, kind=Thing):
    question = {
        "type": "explain",
        "kinds": [(kind.api_version, kind.kind)],
        "namespace": cluster.namespace,
        "name": name,
        "own_only": False,
    }

    def check():
        (answer,) = running.thread.ask(question).result(10)["answers"]
        assert state in (None, answer["state"]), answer
        return answer

    return eventually(check)
