"""A leading manager of some revision, and the writes that its start-up runs might make."""

import time

from tests.support import factories as make

TIER = "spec.template.metadata.labels.tier"


def relabelled(name, **fields):
    target = {"api_version": "apps/v1", "kind": "Deployment", "name": name}
    return make.write(**target | {"verb": "apply", "paths": [TIER], "restarts_pods": True} | fields)


def deleted(name, **fields):
    target = {"api_version": "v1", "kind": "Service", "name": name}
    return make.write(**target | {"verb": "delete", "paths": []} | fields)


def created(name, **fields):
    target = {"api_version": "v1", "kind": "ConfigMap", "name": name}
    return make.write(**target | {"verb": "apply", "paths": ["data.a"], "status": 201} | fields)


def counts(**by_health):
    """A snapshot's `judged`, with that many objects of each health."""
    return [make.judged(counts=by_health)]


class Leader(make.Reporter):
    """A manager that began to lead `ago` seconds ago. Its snapshot may wait for `lead`."""

    def __init__(self, revision, *, ago=60, is_reported=True, **fields):
        self.since = time.time() - ago
        since = self.since if is_reported else None
        super().__init__(revision=revision, leading_since=since, **fields)

    def lead(self):
        self.report(leading_since=self.since)

    def run(self, *writes, after=1, **fields):
        """The record of a start-up run, `after` seconds into the manager's term."""
        when = {"origin": "start", "leading_since": self.since, "started_at": self.since + after}
        return make.reconcile(writes=list(writes), **when | fields)
