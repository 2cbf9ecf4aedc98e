"""Connections and their limits, the schema's version, and the planner's statistics."""
