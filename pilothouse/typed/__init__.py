"""Kinds as classes. This is the only package that imports pydantic, and it is loaded on demand."""
