"""The manifests that deploy an operator, made from its registrations alone."""

from pilothouse.deployment.layout import Layout
from pilothouse.deployment.render import render_manifests

__all__ = ["Layout", "render_manifests"]
