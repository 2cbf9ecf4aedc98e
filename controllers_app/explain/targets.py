"""From a name, with or without its kind and namespace, to the objects that it may mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from django.db.models import Q, QuerySet

from controllers_app.explain.asking import Asker
from controllers_app.explain.kinds import KnownKind
from controllers_app.fleet.scopes import MAX_NAME_CHARS
from controllers_app.models import Change, Controller, ReconciledObject, RelatedObject
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.scoping import Row
from core_app.search.fields import spellings
from core_app.validation import ActionError, clean_text
from pilothouse.kube.kind import DNS_LABEL
from pilothouse.reports.explanations import MAX_LISTED
from pilothouse.reports.text import object_key
from pilothouse.reports.wording import listed

_COMPARED = 2000  # names, for near matches
_COLUMNS = ("api_version", "kind", "namespace", "name")


@dataclass(frozen=True)
class Target:
    of: KnownKind
    namespace: str
    name: str

    @property
    def api_version(self) -> str:
        return self.of.api_version

    @property
    def kind(self) -> str:
        return self.of.kind

    @property
    def rows(self) -> Q:
        return self.of.rows & Q(namespace=self.namespace, name=self.name)

    def rows_in(self, model: type[Row], cluster: str) -> QuerySet[Row]:
        """Return the model's rows about this object, on one cluster or, given "", on all."""
        return filter_by_cluster(model.objects.filter(self.rows), cluster)

    def __str__(self) -> str:
        return f"{self.kind} {object_key(self.namespace, self.name)}"


def target_of(api_version: str, kind: str, namespace: str, name: str) -> Target:
    return Target(KnownKind(api_version, kind), namespace, name)


def pick_target(kind: KnownKind, namespace: str, name: str, asker: Asker) -> Target:
    """With no namespace: the only object of that name, or else one in `default`."""
    name = clean_text("name", name, MAX_NAME_CHARS, required=True)
    if "/" in name:
        raise ActionError("name", "A name has no '/'. Give the namespace separately.")
    if namespace and not DNS_LABEL.fullmatch(namespace):
        raise ActionError("namespace", f"{namespace!r} is not the name of a namespace.")
    if namespace or kind.namespaced is False:
        return Target(kind, "" if kind.namespaced is False else namespace, name)
    match [each for each in matches(name, kind, "", asker) if each.name == name]:
        case []:
            return Target(kind, "default" if kind.namespaced else "", name)
        case [only]:
            return Target(kind, only.namespace, name)
        case several:
            places = listed(sorted(each.namespace for each in several), 10)
            raise ActionError("namespace", f"There is a {kind.kind} {name} in {places}. Say which.")


def matches(name: str, kind: KnownKind | None, namespace: str, asker: Asker) -> list[Target]:
    """Reconciled objects come before children, and one that has been deleted comes last."""
    wanted = Q(name__in=spellings([name])) & (kind.rows if kind else Q())
    wanted &= Q(namespace__in=spellings([namespace])) if namespace else Q()
    reconciled = ReconciledObject.objects.filter(wanted)
    cluster = asker.fleet.cluster
    present = reconciled.filter(rank__lt=ReconciledObject.Rank.DELETED)

    def recorded(rows: QuerySet[Any]) -> list[Target]:
        rows = filter_by_cluster(rows, cluster)
        found = rows.order_by(*_COLUMNS).values_list(*_COLUMNS).distinct()[:MAX_LISTED]
        return list(dict.fromkeys(target_of(*each) for each in found))

    found = recorded(present)
    if not (found and kind and namespace):
        live = _in_the_cluster(name, kind, asker)
        found += [each for each in live if namespace in ("", each.namespace) and each not in found]
    others = RelatedObject.objects.filter(wanted), reconciled, Change.objects.filter(wanted)
    return found or next(filter(None, map(recorded, others)), [])


def _in_the_cluster(name: str, kind: KnownKind | None, asker: Asker) -> list[Target]:
    """An object that no controller has ever run for is in no table."""
    controllers = list(
        filter_by_cluster(Controller.objects.current().exclude(kind=""), asker.fleet.cluster)
    )
    watching = [(m, each) for m, each in asker.fleet.observed if each["kind"]]
    observed = [KnownKind(each["api_version"], each["kind"]) for _, each in watching]
    kinds: Sequence[KnownKind] = (
        [kind] if kind else [*(KnownKind(c.api_version, c.kind) for c in controllers), *observed]
    )
    replies = asker.ask(
        [
            *(each.operator_id for each in controllers),
            *(m.manager.operator_id for m, _ in watching),
        ],
        {
            "type": "locate",
            "kinds": [(each.api_version, each.kind) for each in dict.fromkeys(kinds)],
            "namespace": "",
            "name": name,
            "own_only": scoping.allowed_operators().is_limited,
        },
    )
    return list(dict.fromkeys(target_of(**each) for r in replies.values() for each in r["objects"]))


def near(name: str, cluster: str, kind: KnownKind | None = None, most: int = 5) -> list[Target]:
    """Objects on record with this name or one like it, the closest first."""
    name = name.lower()
    alike = Q(name__startswith=name[:2]) | Q(name__endswith=name[-3:]) | Q(name__contains=name)
    wanted = alike & (kind.rows if kind else Q())
    present = ReconciledObject.objects.filter(rank__lt=ReconciledObject.Rank.DELETED)
    by_name: dict[str, list[Target]] = {}
    for rows in (present, RelatedObject.objects.exclude(written_at=None)):
        candidates = filter_by_cluster(rows.filter(wanted), cluster)
        for each in candidates.order_by().values_list(*_COLUMNS)[:_COMPARED]:
            by_name.setdefault(each[3], []).append(target_of(*each))
    names = [*get_close_matches(name, by_name, n=most), *sorted(n for n in by_name if name in n)]
    return list(dict.fromkeys(each for found in names for each in by_name[found]))[:most]
