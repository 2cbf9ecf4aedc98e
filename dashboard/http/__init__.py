"""Middleware, the health probe, error responses, and the limit on a request's body."""
