"""Judges the health of every reconciled and observed object. docs/health.md states the rules."""
