"""Middleware, the health probe, answers to errors, and the limit on a request's body."""
