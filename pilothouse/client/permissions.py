"""Reads the permission that is missing from the text of an RBAC refusal."""

import re
from typing import NamedTuple

# Some clients print the server's answer as JSON or as bytes, which escapes its quotes.
_REFUSAL = re.compile(
    r'cannot (\w+) resource \\*"([\w./-]+)\\*" in API group \\*"([\w.-]*)\\*"',
)


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str


def missing_permission(text: str) -> Permission | None:
    """Return the permission that an RBAC refusal names, or None for any other text."""
    match = _REFUSAL.search(text)
    return Permission(*match.groups()) if match else None
