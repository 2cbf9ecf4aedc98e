"""Formats the RBAC rule that a user must add to grant a missing permission."""

from collections.abc import Iterable

import yaml


def rbac_rule(groups: Iterable[str], resource: str, verbs: Iterable[str]) -> str:
    """Return the rule as YAML that can be pasted into a Role's or ClusterRole's `rules`."""
    rule = {"apiGroups": sorted(set(groups)), "resources": [resource], "verbs": list(verbs)}
    return yaml.safe_dump([rule], default_flow_style=None)
