"""Connections and their limits, and the schema's version."""
