"""Carries records and snapshots from a manager to the database, and prunes them there."""
