"""Sends a slow stream of real requests to the local cluster, so that the pages have content."""

import logging
import random
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle

from pilothouse import AlreadyExists, ApiError, BlockingClient, Kind, NotFound
from pilothouse.client.blocking import connect
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import Object

logger = logging.getLogger(__name__)

WRITER = "demo-user"
OPENING_STEPS = 12  # These steps run quickly, so that the first page is not empty.

# These three tables say what the simulated user does to the samples of each kind.
EDITS: dict[str, Callable[[], Object]] = {
    "Widget": lambda: {"size": random.randint(1, 10)},
    "MyKind": lambda: random.choice(
        [
            {"replicas": random.randint(1, 6)},
            {"image": f"registry.example.com/app:1.{random.randint(1, 30)}"},
        ]
    ),
    "Greeting": lambda: {"text": f"Hello, visitor {random.randint(1, 99)}"},
    "RemoteEndpoint": lambda: {"port": {"port": random.randint(8080, 8089)}},
    "KubeadmConfig": lambda: {"verbosity": random.randint(0, 9)},
}
REFUSED_EDITS: dict[str, Object] = {
    "Widget": {"size": 50},
    "MyKind": {"port": 80},
    "Greeting": {"text": ""},
    "KubeadmConfig": {"format": "ignition", "ignition": {}},
}
CHILDREN_TO_DELETE = {"Widget": Kind("v1", "ConfigMap"), "MyKind": Kind("v1", "Service")}


@contextmanager
def traffic(cluster: ClusterConfig, samples: Sequence[Object]) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(
        target=_run, args=[cluster, samples, stopping], name="traffic", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(5)


def _run(cluster: ClusterConfig, samples: Sequence[Object], stopping: threading.Event) -> None:
    with connect(cluster, WRITER) as client:
        user = User(client, samples)
        edit = user.edit
        steps = (edit, user.make_mistake, edit, user.delete_child, edit, user.toggle_copy, edit)
        for number, step in enumerate(cycle(steps)):
            if stopping.wait(0.3 if number < OPENING_STEPS else random.uniform(1, 4)):
                return
            try:
                step()
            except NotFound:
                pass  # The person trying the demo has deleted that sample.
            except ApiError as error:
                logger.error("A request of the demo's traffic failed: %s", error)


class User:
    def __init__(self, client: BlockingClient, samples: Sequence[Object]) -> None:
        self._client, self._samples = client, samples

    def _pick(self, kinds: Collection[str]) -> Object:
        """Return the current state of a random sample of one of these kinds."""
        sample = random.choice([each for each in self._samples if each["kind"] in kinds])
        metadata = sample["metadata"]
        return self._client.get(Kind.of(sample), metadata["name"], metadata.get("namespace"))

    def edit(self) -> None:
        obj = self._pick(EDITS)
        self._client.patch(obj, {"spec": EDITS[obj["kind"]]()})

    def make_mistake(self) -> None:
        obj = self._pick(REFUSED_EDITS)
        with suppress(ApiError):  # The webhook is expected to refuse this.
            self._client.patch(obj, {"spec": REFUSED_EDITS[obj["kind"]]})

    def delete_child(self) -> None:
        obj = self._pick(CHILDREN_TO_DELETE)
        for child in self._client.list(CHILDREN_TO_DELETE[obj["kind"]], owner=obj)[:1]:
            self._client.delete(child)

    def toggle_copy(self) -> None:
        """Create a trial copy of a sample, or delete the copy if it exists."""
        obj = self._pick(CHILDREN_TO_DELETE)
        metadata = obj["metadata"]
        name = f"{metadata['name']}-trial"
        trial = Kind.of(obj).new(name, metadata.get("namespace"), spec=obj["spec"])
        try:
            self._client.create(trial)
        except AlreadyExists:
            self._client.delete(trial)
