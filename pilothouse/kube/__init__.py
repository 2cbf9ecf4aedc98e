"""Talks to a Kubernetes API server: kinds, errors, credentials, requests and discovery.

Objects are plain dicts. The official client's models are not used, because they drop the fields
that they do not know.
"""
