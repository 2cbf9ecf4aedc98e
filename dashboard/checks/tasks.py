"""The Celery task that runs the checks."""

from datetime import timedelta

from dashboard.celery import app
from dashboard.checks.running import run_checks


@app.task(name="pilothouse.check", shared=False)
def check() -> None:
    run_checks(unless_within=timedelta(seconds=1))
