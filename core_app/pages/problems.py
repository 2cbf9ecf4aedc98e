"""Something that needs attention, as one line with a link."""

from datetime import datetime
from typing import NamedTuple

SEVERITIES = ("error", "warning", "info")


class Problem(NamedTuple):
    severity: str  # one of SEVERITIES
    title: str
    detail: str
    url: str = ""
    operator: str = ""
    since: datetime | None = None
