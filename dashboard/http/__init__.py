"""Middleware, the health probe, and the limit on a request's body."""
