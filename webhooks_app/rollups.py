"""Counts and latency of admissions, by webhook path."""

from core_app.history.rollups import Rollups
from webhooks_app.models import Admission, AdmissionRollup

ADMISSION_ROLLUPS = Rollups(
    AdmissionRollup, "webhook_id", Admission.Outcome.values, failures=("denied", "error")
)
