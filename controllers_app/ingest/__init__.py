"""Turning what managers report into rows."""
