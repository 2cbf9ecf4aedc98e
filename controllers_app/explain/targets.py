"""Finds the objects that a name may refer to, even if the user gave no kind or namespace."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from django.db.models import F, Q, QuerySet

from controllers_app.explain.kinds import KnownKind
from controllers_app.explain.manager_client import ManagerClient
from controllers_app.fleet.scopes import MAX_NAME_CHARS
from controllers_app.models import Change, Controller, RelatedObject, TrackedObject
from core_app.cluster_filter import filter_by_cluster
from core_app.scoping import Row
from core_app.search.fields import spellings
from core_app.validation import ActionError, clean_text
from pilothouse.kube.kind import DNS_LABEL
from pilothouse.reports.explanations import MAX_LISTED, Reply
from pilothouse.reports.text import object_key
from pilothouse.reports.wording import listed

_MAX_NAMES_COMPARED = 2000
_COLUMNS = ("api_version", "kind", "namespace", "name")
_IN_CLUSTER = Q(is_gone=False) | Q(rank=TrackedObject.Rank.DESELECTED)


@dataclass(frozen=True)
class Target:
    """The Kubernetes object that a user asks about."""

    known_kind: KnownKind
    namespace: str
    name: str

    @property
    def api_version(self) -> str:
        return self.known_kind.api_version

    @property
    def kind(self) -> str:
        return self.known_kind.kind

    @property
    def condition(self) -> Q:
        return self.known_kind.condition & Q(namespace=self.namespace, name=self.name)

    def rows_in(self, model: type[Row], cluster: str) -> QuerySet[Row]:
        """Return the model's rows about this object on the cluster. An empty name means all."""
        return filter_by_cluster(model.objects.filter(self.condition), cluster)

    def __str__(self) -> str:
        return f"{self.kind} {object_key(self.namespace, self.name)}"


def make_target(api_version: str, kind: str, namespace: str, name: str) -> Target:
    return Target(KnownKind(api_version, kind), namespace, name)


def resolve_target(kind: KnownKind, namespace: str, name: str, client: ManagerClient) -> Target:
    """Validate the name and namespace, and return the object that they refer to.

    Without a namespace, the only object with this name is chosen. If there is no such object, the
    namespace is `default`.
    """
    name = clean_text("name", name, MAX_NAME_CHARS, required=True)
    if "/" in name:
        raise ActionError("name", "A name has no '/'. Give the namespace separately.")
    if namespace and not DNS_LABEL.fullmatch(namespace):
        raise ActionError("namespace", f"{namespace!r} is not the name of a namespace.")
    if namespace or kind.namespaced is False:
        return Target(kind, "" if kind.namespaced is False else namespace, name)
    match [each for each in find_objects(name, kind, "", client) if each.name == name]:
        case []:
            return Target(kind, "default" if kind.namespaced else "", name)
        case [only]:
            return Target(kind, only.namespace, name)
        case several:
            namespaces = listed(sorted(each.namespace for each in several), 10)
            raise ActionError(
                "namespace", f"There is a {kind.kind} {name} in {namespaces}. Say which."
            )


def find_objects(
    name: str, kind: KnownKind | None, namespace: str, client: ManagerClient
) -> list[Target]:
    """Return the objects with this name that exist and are reconciled or observed.

    If there are none, fall back to deleted objects, then to children, then to observed changes.
    A child never takes the place of a deleted owner that has the same name.
    """
    wanted = Q(name__in=spellings([name])) & (kind.condition if kind else Q())
    wanted &= Q(namespace__in=spellings([namespace])) if namespace else Q()
    reconciled = TrackedObject.objects.filter(wanted)
    present = reconciled.filter(_IN_CLUSTER)

    def recorded(rows: QuerySet[Any]) -> list[Target]:
        rows = filter_by_cluster(rows, client.fleet.cluster)
        found = rows.order_by(*_COLUMNS).values_list(*_COLUMNS).distinct()[:MAX_LISTED]
        return list(dict.fromkeys(make_target(*each) for each in found))

    found = recorded(present)
    if not (found and kind and namespace):
        live = _ask_managers(name, kind, client)
        found += [each for each in live if namespace in ("", each.namespace) and each not in found]
    related = RelatedObject.objects.filter(wanted)
    deleted = reconciled.exclude(_IN_CLUSTER).exclude(controller=None)
    if owners := recorded(deleted):
        writers = deleted.values("controller")
        written = related.filter(controller__in=writers, owner_name=F("name"))
        left_behind = recorded(written.exclude(written_at=None))
        return [each for each in found if each not in left_behind] or owners
    others = related, reconciled, Change.objects.filter(wanted)
    return found or next(filter(None, map(recorded, others)), [])


def _ask_managers(name: str, kind: KnownKind | None, client: ManagerClient) -> list[Target]:
    """Look the name up in the managers' caches. An object that has had no run is in no table."""
    current = Controller.objects.current().exclude(kind="")
    users = [
        (each.operator_id, KnownKind(each.api_version, each.kind))
        for each in filter_by_cluster(current, client.fleet.cluster)
    ]
    users += [
        (observer.manager.operator_id, KnownKind(each["api_version"], each["kind"]))
        for observer, each in client.fleet.observed
        if each["kind"]
    ]
    kinds = [kind] if kind else [used for _, used in users]
    return objects_in(client.ask([pk for pk, _ in users], "locate", kinds, "", name).values())


def objects_in(replies: Iterable[Reply]) -> list[Target]:
    found = (make_target(**each) for reply in replies for each in reply["objects"])
    return list(dict.fromkeys(found))


def similar_objects(
    name: str, cluster: str, kind: KnownKind | None = None, most: int = 5
) -> list[Target]:
    """Return the objects in history whose names resemble this one, the closest first."""
    name = name.lower()
    alike = Q(name__startswith=name[:2]) | Q(name__endswith=name[-3:]) | Q(name__contains=name)
    wanted = alike & (kind.condition if kind else Q())
    present = TrackedObject.objects.filter(_IN_CLUSTER)
    by_name: dict[str, list[Target]] = {}
    for rows in (present, RelatedObject.objects.exclude(written_at=None)):
        candidates = filter_by_cluster(rows.filter(wanted), cluster)
        for each in candidates.order_by().values_list(*_COLUMNS)[:_MAX_NAMES_COMPARED]:
            by_name.setdefault(each[3], []).append(make_target(*each))
    names = [*get_close_matches(name, by_name, n=most), *sorted(n for n in by_name if name in n)]
    return list(dict.fromkeys(each for found in names for each in by_name[found]))[:most]
