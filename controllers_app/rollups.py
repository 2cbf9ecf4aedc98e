"""Counts and latency of reconciles, by controller."""

from controllers_app.models import Reconcile, ReconcileRollup
from core_app.history.rollups import Rollups
from pilothouse.reports.records import FAILURES

RECONCILE_ROLLUPS = Rollups(ReconcileRollup, "controller_id", Reconcile.Outcome.values, FAILURES)
