"""Refuses the writes that an operator sends with a Kubernetes client of its own, during a plan.

A plan cannot tell what such a write would change, and the client may be for any cluster. So a
request is recognised by its path, whatever its host.
"""

import posixpath
import re
from urllib.parse import unquote, urlsplit

from pilothouse.plan.overlay import current_overlay

# Every API path that can change a cluster matches this pattern.
_API = re.compile(r"/api/v1/(namespaces|nodes|persistentvolumes)(/|$)|/apis/[^/]+/v\d[^/]*/")
_CONNECTION = re.compile(
    r"/api/v1/(namespaces/[^/]+/(pods|services)|nodes)/[^/]+/(exec|attach|portforward|proxy)(/|$)"
)
_REVIEW = re.compile(r"/apis/auth(entic|oriz)ation\.k8s\.io/[^/]+/(namespaces/[^/]+/)?\w+reviews$")


def is_connection(path: str) -> bool:
    """Return whether the path connects to a Pod, Service or Node, where even a GET has effects."""
    return bool(_CONNECTION.search(path))


def is_review(path: str) -> bool:
    """Return whether the path is that of a review, such as a TokenReview, which stores nothing."""
    return bool(_REVIEW.search(path))


def refuse_writes(method: str, url: str) -> None:
    path = posixpath.normpath(unquote(urlsplit(url).path))
    is_read = method.upper() in ("GET", "HEAD", "OPTIONS") or is_review(path)
    if is_connection(path) or (_API.search(path) and not is_read):
        raise current_overlay.get().refuse(
            f"A plan cannot send {method.upper()} {path} as a dry run, because it does not come "
            "from Pilothouse's client. Use that client, or check request.dry_run first."
        )
