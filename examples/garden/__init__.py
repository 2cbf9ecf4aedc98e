"""Composing a manager from a lifespan and three controllers."""
