"""Defines `Problem`, which the checks return."""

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
    # A problem with no operator is about the cluster that has `cluster_id`. With no cluster either,
    # it is about the whole installation.
    operator: Operator | None = None
    cluster_id: int | None = None
    # Distinguishes problems that have the same owner and code. It must stay the same for as long as
    # the problem lasts.
    cause: Sequence[object] = ()
    title: str  # Write it with no tense, so that it still suits a resolved finding.
    message: str
    fix: str
    link: str = ""  # The path of the page where the reader should look next.
    since: datetime | None = None  # When the problem began, if that is known.
    # The kinds of error, from `kind_of_error`. A new kind ends the finding's acknowledgement.
    errors: Sequence[str] = ()
    controllers: Sequence[Controller] = ()
    webhook: str = ""
    pauses: Sequence[int] = ()
