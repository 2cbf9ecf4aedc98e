"""Snapshots and records in the wire format, and a manager that stores them as a worker would.

shop = Reporter("shop", controllers=[controller("widget")], webhooks=[webhook()])
shop.store(reconcile(outcome="error", error="boom"), admission(allowed=False, code=403))
shop.controller("widget")  # the row
"""

import time
import uuid
from datetime import timedelta

from django.contrib.auth.models import Group, User
from django.db.models import F
from django.utils import timezone

from controllers_app.fleet import registration
from controllers_app.models import Controller, Finding, IngestState, Manager, Operator
from dashboard.collection.snapshots import save_snapshot
from dashboard.collection.tasks import (
    store_admissions,
    store_changes,
    store_health,
    store_reconciles,
)
from dashboard.models import Grant
from pilothouse.controller.status import idle_status
from pilothouse.reports.clusters import ClusterIdentity
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.wire import decode, encode

WIDGET = {"api_version": "example.com/v1", "kind": "Widget"}
OBJECT = {**WIDGET, "namespace": "default", "name": "one"}
VALIDATE = "/validate-example-com-v1-widget"


def user(name, group=None, **fields):
    """A user in the group of that name, if it is `viewer` or `operator`, or else in `group`."""
    made = User.objects.create_user(name, **fields)
    made.groups.set(Group.objects.filter(name=group or name))
    return made


def grantee(name="gail", *, is_staff=True, **roles):
    """A user in no group, with a grant for each keyword: `shop="viewer"`."""
    made = User.objects.create_user(name, is_staff=is_staff)
    for operator, role in roles.items():
        Grant.objects.create(user=made, operator=operator, role=role)
    return made


def trigger(**fields):
    return {
        **OBJECT,
        "type": "updated",
        "paths": ["spec.size"],
        "paths_omitted": 0,
        "writer": "kubectl",
        "own_write": False,
    } | fields


def write(**fields):
    made = {
        **OBJECT,
        "verb": "patch_status",
        "paths": ["status.observedGeneration"],
        "paths_omitted": 0,
        "status": 200,
        "warnings": [],
    } | fields
    has_effect = bool(made["paths"]) or made["verb"] in ("delete", "event")
    return {"changed": made["status"] in range(200, 300) and has_effect} | made


def log_line(message="hello", **fields):
    return {"at": time.time(), "level": "INFO", "logger": "widget", "message": message} | fields


def reconcile(**fields):
    return {
        **OBJECT,
        "type": "reconcile",
        "controller": "widget",
        "uid": "uid-1",
        "started_at": time.time(),
        "queued_ms": 0.5,
        "duration_ms": 12.0,
        "attempt": 1,
        "outcome": "success",
        "error": "",
        "traceback": "",
        "next_at": None,
        "triggers": [trigger()],
        "triggers_omitted": 0,
        "writes": [write()],
        "writes_omitted": 0,
        "logs": [],
        "logs_omitted": 0,
        "tasks": [],
        "tasks_omitted": 0,
        "absent": False,
        "panicked": False,
        "waiting": False,
        "still_failing": "",
        "origin": "edit",
        "leading_since": None,
        "trace_id": None,
    } | fields


def admission(**fields):
    return {
        **OBJECT,
        "type": "admission",
        "path": VALIDATE,
        "operation": "CREATE",
        "uid": "uid-1",
        "user": "alice",
        "dry_run": False,
        "started_at": time.time(),
        "duration_ms": 1.5,
        "allowed": True,
        "code": 200,
        "message": "",
        "paths": [],
        "paths_omitted": 0,
        "warnings": [],
        "subresource": "",
        "part": None,
        "parts": None,
        "denied": False,
        "trace_id": None,
    } | fields


def change(**fields):
    what = {"event": "updated", "paths": ["spec.size"], "paths_omitted": 0, "writer": "kubectl"}
    return {
        **OBJECT,
        "type": "change",
        "uid": "uid-1",
        "at": time.time(),
        "owner": None,
        "conditions": [],
        **what,
    } | fields


def figures(name="site", **fields):
    counts = {"total": 10, "errors": 0, "requeues": 0, "recent": 4, "recent_errors": 0}
    unknown = dict.fromkeys(("mean_ms", "p95_at_most_ms", "active", "workers", "longest_running"))
    return {"name": name, "window": 60.0, "queue_depth": 3, **counts, **unknown} | fields


def scrape(name="theirs", **fields):
    read = {"state": "running", "detail": "", "read_at": time.time()}
    found = {"controllers": [figures()], "webhooks": [figures("/check")]}
    return {
        "name": name,
        "url": "https://a/metrics",
        "restarts": 0,
        "restarted_at": None,
        **read,
        **found,
    } | fields


def watched_kind(**fields):
    return {
        **WIDGET,
        "relation": "kind",
        "labels": "",
        "fields": "",
        "metadata_only": False,
    } | fields


def controller(name="widget", **fields):
    info = {
        **WIDGET,
        "key": name,
        "name": name,
        "source": "widget.py:20",
        "handler": "widget.reconcile",
        "watches": [watched_kind()],
        "workers": 4,
        "timeout": 600.0,
        "period": None,
        "state": "running",
        "detail": "",
        "when": "",
        "mappers": [],
        "where": "",
        "handlers": [],
    }
    return idle_status(info) | fields


def handler(name="widget.validate", **fields):
    return {
        **WIDGET,
        "name": name,
        "operations": ["CREATE", "UPDATE"],
        "failure_policy": "Fail",
        "source": "widget.py:22",
        "subresource": "",
        "part": None,
        "converts_to": "",
    } | fields


def webhook(path=VALIDATE, **fields):
    return {"path": path, "type": "validating", "handlers": [handler()]} | fields


def claimant(name="widget", **fields):
    return {
        "name": name,
        "file": "widget.py",
        "line": 20,
        "code": 'manager.add_controller("widget", reconcile, kind=Widget)',
        "serving": True,
        "called_from": None,
    } | fields


def conflict(**fields):
    return {
        "code": "controller-name-clash",
        "severity": "error",
        "subject": "widget",
        "claimants": [claimant(), claimant(line=21, serving=False)],
        "message": "Two different controllers are named widget.",
        "fix": "Rename one of them.",
    } | fields


def watch(**fields):
    return {
        **WIDGET,
        "namespace": "",
        "labels": "",
        "state": "watching",
        "detail": "",
        "objects": 1,
        "bytes": 300,
        "fields": "",
        "metadata_only": False,
        "indexes": [],
        "last_heard_at": time.time(),
        "controllers": ["widget"],
    } | fields


def finding(code="hot-loop", **fields):
    objects = fields.get("objects", [("default", "one")])
    return {
        **WIDGET,
        "key": code,
        "code": code,
        "severity": "warning",
        "controllers": ["widget"],
        "webhook": "",
        "objects": objects,
        "count": len(objects),
        "paths": ["status.checkedAt"],
        "writers": ["shop/widget"],
        "pauses": [],
        "since": time.time() - 30,
        "message": "widget keeps triggering itself on Widget default/one.",
        "fix": "Leave the time out, or use `set_condition`.",
        "snippet": "",
        "related": [],
        "is_summary": False,
        "groups": [],
        "fingerprints": [],
    } | fields


def cluster_webhook(name="check.example.com", **fields):
    return {
        "type": "validating",
        "configuration": "policy",
        "name": name,
        "endpoint": "policy.guard.svc:443/validate",
        "rules": ["CREATE, UPDATE pods/v1"],
        "failure_policy": "Fail",
        "timeout": 10,
        "ours": False,
        "flags": [],
    } | fields


def cluster_webhooks(*entries, **fields):
    return {"state": "listed", "detail": "", "entries": list(entries), "omitted": 0} | fields


def reason(code="not-ready", **fields):
    return {
        "code": code,
        "health": "degraded",
        "message": "Ready is False.",
        "since": time.time(),
        "object": None,
        "chain": [],
        "paths": [],
        "run_at": None,
    } | fields


def health(health="healthy", **fields):
    """The health of `OBJECT`. With `controller=""` it is observed, and `name=""` ends a round."""
    return {
        "type": "health",
        **OBJECT,
        "controller": "widget",
        "uid": "uid-1",
        "at": time.time(),
        "health": health,
        "reasons": [],
        "facts": None,
    } | fields


def judged(controller="widget", **fields):
    """An entry of a snapshot's `judged`. With `controller=""` it is an observed kind."""
    state = {"since": 1, "blind_because": "", "counts": None}
    return {"controller": controller, **WIDGET, **state} | fields


def snapshot(**fields):
    return {
        "operator": "shop",
        "identity": f"host_{uuid.uuid4()}",
        "started_at": time.time(),
        "taken_at": time.time(),
        "leader": True,
        "leader_elect": False,
        "cluster": {"server": "https://127.0.0.1:6443", "reachable": True, "detail": ""},
        "certificate": None,
        "controllers": [controller()],
        "webhooks": [],
        "conflicts": [],
        "watches": [watch()],
        "runnables": [],
        "gates": {},
        "findings": [],
        "cluster_webhooks": cluster_webhooks(),
        "lifespans": [],
        "checks": [],
        "indexes": [],
        "unchecked": [],
        "kinds": [],
        "observed": [],
        "scrapes": [],
        "judged": [],
        "event_watch": {"state": "off", "detail": "", "rule": ""},
        "revision": "",
        "leading_since": None,
        "reports_origins": True,
        "registry_pending": False,
    } | fields


def cluster(name="east", **fields):
    """What a manager knows of a cluster that has answered it."""
    known = {"server": f"https://{name}:6443", "uid": f"uid-{name}", "has_answered": True}
    return ClusterIdentity(name=name, **known | fields)


def age_findings(seconds):
    """Move all that findings go by into the past, as if that much time had gone by."""
    by = timedelta(seconds=seconds)
    Finding.objects.update(**{t: F(t) - by for t in ("first_seen", "last_seen", "resolved_at")})
    IngestState.objects.update(diagnosing_since=F("diagnosing_since") - by)


class Reporter:
    """A manager as the database sees it. It is `on` a cluster; other keywords are a snapshot's."""

    def __init__(self, operator="shop", *, data_folder="", lease="the-lease", on=None, **fields):
        self.snapshot = snapshot(operator=operator, **fields)
        self.identity = self.snapshot["identity"]
        self.sequence = 0
        self.lease = lease if self.snapshot["leader_elect"] else ""
        self.data_folder = data_folder
        if on:
            self.snapshot["cluster"] = self.snapshot["cluster"] | {"server": on.server}
        self.register(on)
        self.report()

    def register(self, cluster):
        row = registration.register(
            self.snapshot["operator"],
            self.identity,
            data_folder=self.data_folder,
            leader_elect=self.snapshot["leader_elect"],
            cluster=cluster,
        )
        self.pk, self.operator_id = row.pk, row.operator_id

    @property
    def row(self):
        return Manager.objects.get(pk=self.pk)

    def controller(self, key="widget"):
        return Controller.objects.get(operator=self.operator_id, key=key)

    def report(self, **changes):
        """A heartbeat and a new snapshot."""
        self.snapshot |= {"taken_at": time.time()} | changes
        self.heartbeat(leader=self.snapshot["leader"], lease=self.lease)
        save_snapshot(decode(encode(self.snapshot), Snapshot))

    def heartbeat(self, **fields):
        Manager.objects.filter(pk=self.pk).update(**{"last_seen": timezone.now()} | fields)

    def store(self, *records):
        tasks = {
            "reconcile": store_reconciles,
            "admission": store_admissions,
            "change": store_changes,
            "health": store_health,
        }
        for kind, task in tasks.items():
            if batch := [record for record in records if record["type"] == kind]:
                self.sequence += 1
                task(self.identity, self.sequence, 0, len(batch), encode(batch).decode())

    def acknowledge(self, draining=None):
        """Acknowledge every pause. `draining` maps a pause to the runs it still waits for."""
        self.heartbeat(
            revision=Operator.objects.get(managers=self.pk).revision,
            draining={str(pause.pk): runs for pause, runs in (draining or {}).items()},
        )

    def go_silent(self, seconds=60):
        self.heartbeat(last_seen=timezone.now() - timedelta(seconds=seconds))
        self.fall_behind(seconds)

    def fall_behind(self, seconds=60):
        then = timezone.now() - timedelta(seconds=seconds)
        IngestState.objects.filter(pk=self.pk).update(snapshot_at=then)

    def stop(self):
        self.heartbeat(exit=Manager.Exit.CLEAN)
