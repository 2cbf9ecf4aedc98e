"""Settings for Hypothesis, under which a failure repeats."""

from hypothesis import HealthCheck, settings

SEEDED = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
