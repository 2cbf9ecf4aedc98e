"""Reads patterns of namespaces, such as `shop-*,!shop-test`. They mean what they mean to kopf."""

import re
from fnmatch import fnmatchcase

from pilothouse.kube.kind import DNS_LABEL

_GLOB = re.compile(r"[-a-z0-9*?\[\]!]+")


def is_pattern(text: str) -> bool:
    """Return whether the text is a pattern, and not the exact name of a namespace."""
    return any(character in text for character in "*?[!,")


def check_pattern(text: str) -> str:
    """Return the text if it is a namespace's name or a pattern, or else raise `ValueError`."""
    if is_pattern(text.replace(",", "")):
        if not all(_GLOB.fullmatch(glob.lstrip("!")) for glob in _globs(text)):
            raise ValueError(
                f"{text!r} is not a pattern of namespaces, such as 'shop-*,!shop-test'"
            )
    elif not DNS_LABEL.fullmatch(text):
        # As a pattern, `a,b` would match only `a`, which nobody means.
        hint = "; repeat the option for several" if "," in text else ""
        raise ValueError(f"{text!r} is not the name of a namespace{hint}")
    return text


def matches(pattern: str, namespace: str) -> bool:
    """Return whether a name or a pattern covers the namespace.

    The first glob chooses the candidates, and is taken to be `*` if the pattern starts with `!`.
    Among the candidates, the last glob that matches decides, and one with `!` excludes.
    """
    globs = _globs(pattern)
    if globs[0].startswith("!"):
        globs = ["*", *globs]
    if not fnmatchcase(namespace, globs[0]):
        return False
    matching = [glob for glob in globs if fnmatchcase(namespace, glob.lstrip("!"))]
    return not matching[-1].startswith("!")


def _globs(pattern: str) -> list[str]:
    return [glob.strip() for glob in pattern.split(",")]
