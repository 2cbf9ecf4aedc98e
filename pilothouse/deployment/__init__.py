"""Generates the manifests that deploy an operator, from its registrations and without a cluster."""

from pilothouse.deployment.layout import Layout
from pilothouse.deployment.render import render_manifests

__all__ = ["Layout", "render_manifests"]
