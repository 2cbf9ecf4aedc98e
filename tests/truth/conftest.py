"""Tests that hold what Pilothouse says against a witness other than Pilothouse."""

from tests.support.manager_fixtures import *  # noqa: F403
