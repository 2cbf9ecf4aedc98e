"""Searching reconciles."""

import json
import re

from django.db.models import Q

from controllers_app.models import Controller, Reconcile
from controllers_app.search import owners
from core_app.search import fields
from core_app.search.language import Search


def _holds(word: str, logs: bool) -> Q:
    found = Q(name__icontains=word) | Q(namespace__icontains=word) | Q(error__icontains=word)
    if logs:
        as_stored = json.dumps(word, ensure_ascii=False)[1:-1]
        # The quick test also finds the JSON's own keys and numbers; the pattern rules those out.
        in_a_message = r'"message": ?"(?:[^"\\]|\\.)*?' + re.escape(as_stored)
        found |= Q(traceback__icontains=word)
        found |= Q(logs__icontains=as_stored, logs__iregex=in_a_message)
    return found


RECONCILE_SEARCH = Search(
    rows=lambda: Reconcile.objects.prefetch_related("controller__operator"),
    fields=[
        owners.CONTROLLER,
        fields.choice("outcome", "How the run ended", Reconcile.Outcome.values),
        fields.indexed(Reconcile, "namespace", "The object's namespace"),
        fields.indexed(Reconcile, "name", "The object's whole name"),
        fields.kind(Reconcile),
        owners.operator(Controller, "controller"),
        *fields.time_range("started_at"),
    ],
    holds=_holds,
)
