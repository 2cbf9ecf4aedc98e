"""What a check returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from controllers_app.models import Controller, Operator

Severity: TypeAlias = Literal["warning", "error"]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Something that is wrong now. It is stored as a finding."""

    code: str  # A key of `finding_codes.CHECKED`.
    severity: Severity
    # With no operator, it is about the cluster with this id, or else about the whole installation.
    operator: Operator | None = None
    cluster_id: int | None = None
    # Tells it from its owner's other problems with this code. It must not change while it lasts.
    cause: Sequence[object] = ()
    title: str  # It has no tense, so that it still suits the finding once that has resolved.
    message: str
    fix: str
    link: str = ""  # The path of the page to go on to.
    since: datetime | None = None  # When it began, if that is known.
    # What is failing, from `kind_of_error`. A new entry ends the finding's acknowledgement.
    errors: Sequence[str] = ()
    controllers: Sequence[Controller] = ()
    webhook: str = ""
    pauses: Sequence[int] = ()
