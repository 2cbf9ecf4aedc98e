"""Generates an operator's manifests, from its registrations and without a cluster."""
