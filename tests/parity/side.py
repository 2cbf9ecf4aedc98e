"""One side of the comparison: the operator, with a namespace and an API group of its own."""

import json
import os
import re
import shutil
import sys
from collections import defaultdict
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from pilothouse import Kind, NotFound
from pilothouse.testing import eventually
from pilothouse.webhook.issuing import self_signed
from tests.support.command import PILOTHOUSE, Command, closed_port
from tests.support.things import crd

KOPF = Path(sys.executable).with_name("kopf")
Event = Kind("v1", "Event")
Peering = Kind("kopf.dev/v1", "KopfPeering")
WEBHOOK_CONFIGURATIONS = [
    Kind("admissionregistration.k8s.io/v1", f"{each}WebhookConfiguration", namespaced=False)
    for each in ("Mutating", "Validating")
]
# The one known difference. Pilothouse keeps this beside kopf's progress until a change is handled.
OWN_PROGRESS = "partly-handled-configuration"
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)?")


class Side:
    """Runs the operator, and keeps what it did in each step, with the side's own names removed.

    `commands` has the program for each start of the operator.
    """

    def __init__(self, cluster, home, commands):
        self.cluster, self.client, self.home = cluster, cluster.client, home
        self.group = f"{cluster.namespace}.example.com"
        self.Widget, self.Worker, self.Order, self.Colour = self.kinds = [
            Kind(f"{self.group}/v1", name) for name in ("Widget", "Worker", "Order", "Colour")
        ]
        self.crds = [crd(kind, status=kind is not self.Widget) for kind in self.kinds]
        self.liveness = f"http://127.0.0.1:{closed_port()}/alive"
        self.steps = {}
        self._webhook_port = closed_port()
        self._commands = iter(commands)
        self._process = None
        self._first_call = 0  # The current step's first line in the operator's log of calls.
        self._facts = {}

        shutil.copy(Path(__file__).with_name("handlers.py"), home)
        pems = self_signed(["127.0.0.1"])
        (home / "webhook.crt").write_bytes(pems.certificate)
        (home / "webhook.key").write_bytes(pems.key)
        (home / "calls.jsonl").touch()

    def start(self):
        program = next(self._commands)
        self._process = Command(
            self.home,
            *("run", "handlers.py", "--namespace", self.cluster.namespace),
            *("--liveness", self.liveness, "--peering", "shop", "--priority", 10),
            *(["--no-dashboard"] if program == PILOTHOUSE else []),
            executable=program,
            env={
                "KUBECONFIG": self.cluster.kubeconfig,
                "POD_ID": "ourselves",  # This is the operator's name among its peers.
                "OPERATOR_GROUP": self.group,
                "OPERATOR_WEBHOOK_PORT": self._webhook_port,
                "PYTHONPATH": os.environ.get("PYTHONPATH", ""),  # It gets the same kopf as we do.
            },
        )

    def stop(self):
        """Stop the operator if it runs, and return its exit status."""
        command, self._process = self._process, None
        if command:
            command.close()
            return command.process.returncode
        return None

    @contextmanager
    def step(self, name):
        """Keep the calls that are made during the block, and the objects as it leaves them."""
        self._facts = {}
        try:
            yield
        except AssertionError as error:
            calls = [f"{call['handler']}({call['object']})" for call in self.calls()]
            error.add_note(f"The step {name!r} of {self.home.name} had these calls: {calls}")
            raise
        calls = self.calls()
        self._first_call += len(calls)
        found = {"calls": in_sequences(calls), "objects": self._objects(), "facts": self._facts}
        self.steps[name] = self._without_own_names(found)

    def note(self, name, fact):
        """Keep something else that must be the same on both sides."""
        self._facts[name] = fact

    def calls(self, handler=None, name=None, **arguments):
        """The calls in the current step that match."""
        lines = (self.home / "calls.jsonl").read_text().split("\n")[self._first_call : -1]
        return [
            call
            for call in map(json.loads, lines)
            if handler in (None, call["handler"])
            and name in (None, call["object"])
            and arguments.items() <= call.items()
        ]

    def wait(self, check, what):
        def is_done():
            return check() or (self._process and self._process.process.poll() is not None)

        eventually(is_done, what=what, timeout=60)
        assert not self._process or self._process.process.poll() is None, "The operator has exited."

    def wait_for_call(self, handler, name, **arguments):
        self.wait(lambda: self.calls(handler, name, **arguments), f"{handler}({name}, {arguments})")

    def create(self, kind, name, labels=None, annotations=None, **spec):
        obj = kind.new(name, spec=spec)
        obj["metadata"] |= {"labels": labels or {}, "annotations": annotations or {}}
        return self.client.create(obj)

    def edit(self, kind, name, labels=None, annotations=None, **spec):
        metadata = {"labels": labels or {}, "annotations": annotations or {}}
        return self.client.patch(self.client.get(kind, name), {"metadata": metadata, "spec": spec})

    def delete(self, kind, name):
        self.client.delete(self.client.get(kind, name))

    def find(self, kind, name):
        try:
            return self.client.get(kind, name)
        except NotFound:
            return None

    def _objects(self):
        objects = [obj for kind in self.kinds for obj in self._list(kind)]
        return {obj["metadata"]["name"]: comparable(obj) for obj in objects}

    def _list(self, kind):
        return self.client.list(kind, self.cluster.namespace)

    def events(self):
        return self._list(Event)

    def _without_own_names(self, value):
        text = json.dumps(value).replace(self.cluster.namespace, "NAMESPACE")
        text = text.replace(f"127.0.0.1:{self._webhook_port}", "WEBHOOKS")
        return json.loads(TIME.sub("TIME", text))


def in_sequences(calls):
    """Split the calls into the sequences whose order kopf guarantees.

    Each object is handled by itself, and each of its timers and daemons is a task of its own.
    """
    sequences = defaultdict(list)
    for call in calls:
        handler, name = call["handler"], call["object"]
        call.pop("version", None)
        if handler in ("daemon", "thread", "hourly", "watch"):
            sequences[f"{name}/{handler}"].append(call)
        elif handler != "tick":  # How often it is called in a step depends on timing.
            sequences[name].append(call)
    return {
        key: without_repeats(each) if key.endswith("/watch") else each
        for key, each in sequences.items()
    }


def without_repeats(items):
    return [item for item, _ in groupby(items)]


def comparable(obj):
    """The object without the fields that count writes or identify it."""
    for name in ("uid", "resourceVersion", "generation"):
        obj["metadata"].pop(name, None)
    # The API server sorts these by the second in which each was last written.
    obj["metadata"]["managedFields"].sort(key=lambda e: (e["manager"], e.get("subresource", "")))
    return json.loads(json.dumps(obj), object_hook=without_own_progress)


def without_own_progress(fields):
    return {key: value for key, value in fields.items() if not key.endswith(OWN_PROGRESS)}
