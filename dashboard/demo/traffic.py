"""Sends a slow stream of real requests to the local cluster, so that the pages have content."""

import logging
import random
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle

from dashboard.demo.plan import read_samples
from pilothouse import AlreadyExists, ApiError, BlockingClient, Kind, NotFound
from pilothouse.client.blocking import connect
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import Object

logger = logging.getLogger(__name__)

WRITER = "demo-user"
OPENING_STEPS = 12  # These steps run quickly, so that the first page is not empty.


Spec = Mapping[str, object]


@dataclass(frozen=True)
class Actions:
    """What the simulated user does to the samples of one kind."""

    edit: Callable[[], Spec] | None = None  # Returns a change to the spec.
    mistake: Spec | None = None  # A change to the spec that a webhook refuses.
    child: Kind | None = None  # An owned kind. The user deletes a child, which comes back.


def _rollout() -> Spec:
    return random.choice(
        [
            {"replicas": random.randint(1, 6)},
            {"image": f"registry.example.com/app:1.{random.randint(1, 30)}"},
        ]
    )


# The keys are kinds. Samples of other kinds are not changed.
ACTIONS = {
    "Widget": Actions(
        edit=lambda: {"size": random.randint(1, 10)},
        mistake={"size": 50},
        child=Kind("v1", "ConfigMap"),
    ),
    "MyKind": Actions(edit=_rollout, mistake={"port": 80}, child=Kind("v1", "Service")),
    "Greeting": Actions(
        edit=lambda: {"text": f"Hello, visitor {random.randint(1, 99)}"}, mistake={"text": ""}
    ),
    "RemoteEndpoint": Actions(edit=lambda: {"port": {"port": random.randint(8080, 8089)}}),
    "KubeadmConfig": Actions(
        edit=lambda: {"verbosity": random.randint(0, 9)},
        mistake={"format": "ignition", "ignition": {}},
    ),
}


@contextmanager
def traffic(cluster: ClusterConfig) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_run, args=[cluster, stopping], name="traffic", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(5)


def _run(cluster: ClusterConfig, stopping: threading.Event) -> None:
    with connect(cluster, WRITER) as client:
        for number, step in enumerate(User(client).steps()):
            if stopping.wait(0.3 if number < OPENING_STEPS else random.uniform(1, 4)):
                return
            try:
                step()
            except NotFound:
                pass  # The person trying the demo has deleted that sample.
            except ApiError as error:
                logger.error("A request of the demo's traffic failed: %s", error)


class User:
    def __init__(self, client: BlockingClient) -> None:
        self._client = client
        self._samples = [each.obj for each in read_samples() if each.obj["kind"] in ACTIONS]

    def steps(self) -> Iterator[Callable[[], None]]:
        edit = self._edit
        return cycle(
            [
                edit,
                self._make_mistake,
                edit,
                self._delete_child,
                edit,
                self._create_or_delete_copy,
                edit,
            ]
        )

    def _pick(self, has: Callable[[Actions], object]) -> tuple[Object, Actions]:
        """Return the current state of a random sample whose kind has the given action."""
        sample = random.choice([each for each in self._samples if has(ACTIONS[each["kind"]])])
        metadata = sample["metadata"]
        current = self._client.get(Kind.of(sample), metadata["name"], metadata.get("namespace"))
        return current, ACTIONS[sample["kind"]]

    def _edit(self) -> None:
        obj, actions = self._pick(lambda actions: actions.edit)
        assert actions.edit
        self._client.patch(obj, {"spec": actions.edit()})

    def _make_mistake(self) -> None:
        obj, actions = self._pick(lambda actions: actions.mistake)
        with suppress(ApiError):  # The webhook is expected to refuse this.
            self._client.patch(obj, {"spec": actions.mistake})

    def _delete_child(self) -> None:
        obj, actions = self._pick(lambda actions: actions.child)
        assert actions.child
        for child in self._client.list(actions.child, owner=obj)[:1]:
            self._client.delete(child)

    def _create_or_delete_copy(self) -> None:
        """Make a trial copy of a sample, or delete the one made earlier."""
        obj, _ = self._pick(lambda actions: actions.child)
        metadata = obj["metadata"]
        name = f"{metadata['name']}-trial"
        trial = Kind.of(obj).new(name, metadata.get("namespace"), spec=obj["spec"])
        try:
            self._client.create(trial)
        except AlreadyExists:
            self._client.delete(trial)
