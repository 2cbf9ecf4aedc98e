"""Stores the records and snapshots that managers send as database rows."""
