"""The ways in which `pilothouse manifests` can distribute the roles over pods."""

from enum import StrEnum


class Layout(StrEnum):
    FLEET = "fleet"  # a Deployment for each role, with an external PostgreSQL and Redis
    SINGLE = "single"  # every role in one pod, with SQLite on a volume and a Redis of its own
    BARE = "bare"  # managers alone, with no dashboard
