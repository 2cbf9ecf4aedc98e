"""The search fields `verb` and `wrote`, which find runs by the changes that they made."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

from django.db.models import Q

from controllers_app.models import Operator, Reconcile
from core_app.history.search_columns import write_value
from core_app.search.fields import MAX_VALUES, Field, hint
from core_app.search.query import SearchError
from core_app.search.words import with_any_value
from pilothouse.reports.changes import Verb

_EFFECTS: tuple[str, ...] = get_args(Verb)
_REQUEST_VERBS = ("apply", "patch", "update", "deletecollection")
_VERBS = (*_EFFECTS, *_REQUEST_VERBS)
_SUGGESTED_VERBS = (*_VERBS, "apply_status", "patch_status", "update_status")
# A request's verb ends with its subresource, if it has one.
_VERB = re.compile(rf"{'|'.join(_VERBS)}|(create|apply|patch|update|delete)_[a-z]+", re.IGNORECASE)
_MAX_PAIRS = len(_EFFECTS) * MAX_VALUES


def _match(verbs: Sequence[str], kinds: Sequence[str]) -> Q:
    """Return the condition for runs that changed one of the kinds with one of the verbs."""
    for verb in verbs:
        if not _VERB.fullmatch(verb):
            raise SearchError(f"{verb!r} is not a known verb. {hint(verb, _SUGGESTED_VERBS)}")
    if len(verbs) * len(kinds) > _MAX_PAIRS:
        raise SearchError(f"verb and wrote give over {_MAX_PAIRS} combinations. List fewer values.")
    return with_any_value(Reconcile, [write_value(verb, kind) for verb in verbs for kind in kinds])


def match_same_write(terms: Mapping[str, Sequence[str]]) -> Q:
    """Return the condition that one write meets both `verb` and `wrote`, if both are given."""
    verbs, kinds = terms.get(VERB.name), terms.get(WROTE.name)
    return _match(verbs, kinds) if verbs and kinds else Q()


def _known_kinds(prefix: str) -> list[str]:
    by_operator = Operator.objects.values_list("kinds", flat=True)
    return sorted({each["kind"] for kinds in by_operator for each in kinds} - {"Event"})


VERB = Field(
    "verb",
    "How it changed an object: create, change, delete, or a request's verb such as apply",
    lambda verbs: _match(verbs, ["*"]),
    lambda prefix: _SUGGESTED_VERBS,
)
WROTE = Field(
    "wrote",
    "The kind of an object that it created, changed or deleted",
    lambda kinds: _match(_EFFECTS, kinds),
    _known_kinds,
)
