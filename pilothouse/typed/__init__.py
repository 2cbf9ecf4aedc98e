"""Kinds as Python classes. Only this package imports pydantic, and it is loaded on first use."""
