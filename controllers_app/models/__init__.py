"""The tables for what managers have reported, and for what users have asked them to do."""

from controllers_app.models.actions import AuditEntry, Pause, ReconcileRequest
from controllers_app.models.canaries import Canary, CodeRevision
from controllers_app.models.changes import Change, ObservedKind
from controllers_app.models.clusters import Cluster
from controllers_app.models.deploys import Deploy
from controllers_app.models.findings import CheckState, Finding
from controllers_app.models.history import Reconcile, ReconcileRollup
from controllers_app.models.managers import (
    ExplainRequest,
    IngestState,
    Manager,
    Operator,
    SetAsideBatch,
)
from controllers_app.models.objects import RelatedObject, TrackedObject
from controllers_app.models.registry import Conflict, Controller
from controllers_app.models.scrapes import ScrapeTarget
from controllers_app.models.starts import Start, StartChange

__all__ = [
    "AuditEntry",
    "Canary",
    "Change",
    "CheckState",
    "Cluster",
    "CodeRevision",
    "Conflict",
    "Controller",
    "Deploy",
    "ExplainRequest",
    "Finding",
    "IngestState",
    "Manager",
    "ObservedKind",
    "Operator",
    "Pause",
    "Reconcile",
    "ReconcileRequest",
    "ReconcileRollup",
    "RelatedObject",
    "ScrapeTarget",
    "SetAsideBatch",
    "Start",
    "StartChange",
    "TrackedObject",
]
