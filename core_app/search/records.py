"""The search fields that reconciles, admissions and changes have in common."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from django.db.models import Q, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import Exact, IsNull
from django.utils import timezone

from core_app.history.tables import SUBJECT, Record
from core_app.search import fields
from core_app.search.fields import Field
from core_app.search.query import SearchError
from core_app.times import parse_moment

_NOTHING = Q(pk__in=[])


def object_fields(model: type[Record]) -> list[Field]:
    name = fields.indexed(model, "name", "The object's whole name, or namespace/name")
    return [
        fields.indexed(model, "namespace", "The object's namespace"),
        replace(name, match=_match_name),
        fields.kind(model),
    ]


def result_field(model: type[Record], results: Sequence[str]) -> Field:
    described = "The outcome as pages show it: a run that asked to wait is waiting, and not error"
    return Field("result", described, model.with_results, lambda prefix: results, results)


def time_fields(model: type[Record], deploys: fields.Deploys) -> list[Field]:
    described = "The records of one folded row, as the ids of its oldest and newest: 12-40"
    return [
        *fields.time_range("started_at", deploys),
        Field("at", "In this day, minute or second", _match_time, single=True),
        Field("repeats", described, lambda values: _match_repeats(model, values[0]), single=True),
    ]


def as_json(word: str) -> str:
    """Return a string as a JSON column holds it, with its quotes."""
    return json.dumps(word, ensure_ascii=False)


def _match_name(values: Sequence[str]) -> Q:
    keys = [value.rpartition("/") for value in fields.spellings(values)]
    names = Q(name__in=[name for _, _, name in keys])
    if not any(namespace for namespace, _, _ in keys):
        return names
    each = (Q(name=name, namespace=ns) if ns else Q(name=name) for ns, _, name in keys)
    return names & Q(*each, _connector=Q.OR)


def _match_time(values: Sequence[str]) -> Q:
    try:
        moment = parse_moment(values[0], timezone.now()).replace(microsecond=0)
        clock = re.search(r"[T ]\d\d(:\d\d)(:\d\d)?", values[0].upper())
        end = moment + timedelta(seconds=86_400 if not clock else 1 if clock[2] else 60)
    except (ValueError, OverflowError) as error:
        raise SearchError(str(error)) from None
    return Q(started_at__gte=moment, started_at__lt=end)


def _match_repeats(model: type[Record], value: str) -> Q:
    """Return the condition for the records of a folded row, given as `first-last`.

    A record matches if it repeats the record with the last id, and lies between the two in time.
    """
    if not (match := re.fullmatch("([0-9]{1,18})-([0-9]{1,18})", value)):
        raise SearchError("repeats takes the ids of two records, as in repeats:12-40")
    first_id, last_id = map(int, match.groups())
    rows, columns = model._default_manager, (model.OWNER, *SUBJECT, "outcome")
    texts = [Cast(column, TextField()) for column in model.CONTENT]
    if not (last := rows.filter(pk=last_id).values_list("started_at", *columns, *texts).first()):
        return _NOTHING
    at, values, content = last[0], last[1 : len(columns) + 1], last[len(columns) + 1 :]
    found = Q(*((f"{column}__in", [each]) for column, each in zip(columns, values, strict=True)))
    for text, each in zip(texts, content, strict=True):
        found &= Q(IsNull(text, True) if each is None else Exact(text, each))
    found &= Q(started_at__lt=at + timedelta(microseconds=1)) & ~Q(started_at=at, pk__gt=last_id)
    # If the oldest record has been pruned, so have all earlier ones, and no bound is needed.
    if since := rows.filter(pk=first_id).values_list("started_at", flat=True).first():
        found &= Q(started_at__gte=since) & ~Q(started_at=since, pk__lt=first_id)
    return found
