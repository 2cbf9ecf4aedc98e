"""The Celery task that runs the checks."""

from datetime import timedelta

from dashboard.celery import app
from dashboard.checks.running import run_checks
from dashboard.database.schema import Schema, compare


@app.task(name="pilothouse.check", shared=False)
def check() -> None:
    if compare() is Schema.CURRENT:  # A worker may start before the database is migrated.
        run_checks(unless_within=timedelta(seconds=1))
