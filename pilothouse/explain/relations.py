"""Explains how an object relates to one controller: as reconciled, owned, watched or unwatched."""

from collections.abc import Callable
from dataclasses import dataclass

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.store import version_number
from pilothouse.client.journal import identity
from pilothouse.controller.activity import Activity
from pilothouse.controller.children import ChildWatch
from pilothouse.controller.protocol import Explanation, ObjectLookup
from pilothouse.controller.status import waiting_for
from pilothouse.explain.queue_state import dropped_change, filtered
from pilothouse.handlers.signatures import handler_name
from pilothouse.handlers.watch import Watch, mapper_name
from pilothouse.kube import managed_fields
from pilothouse.kube.diff import format_path
from pilothouse.kube.kind import Key, deleted_at, group_kind
from pilothouse.kube.ownership import controller_reference, referenced_kind
from pilothouse.reports.explanations import UNRECONCILED_STATES, Answer, answer
from pilothouse.reports.text import clip, summary
from pilothouse.reports.wording import listed, named


@dataclass
class Relations:
    """Explains one object for one controller."""

    activity: Activity
    lookup: ObjectLookup
    state_of: Callable[[Key], Answer]  # Explains one of the controller's own objects.

    def __post_init__(self) -> None:
        self._registration, self._sources = self.activity.registration, self.activity.sources
        self._name = self._registration.name

    def explain(self) -> Explanation:
        """Explain the object. If it has several relations, prefer one that triggers runs."""
        sources, wanted = self._sources, group_kind(self.lookup.kind)
        is_own_kind = group_kind(sources.primary.kind) == wanted
        found = [self._unwatched(sources.primary) or self._own()] if is_own_kind else []
        for kind, child_watch in sources.child_watches.items():
            if group_kind(kind) == wanted:
                found.append(self._unwatched(child_watch.informer) or self._child(child_watch))
        for watch, informer in sources.watched:
            if group_kind(informer.kind) == wanted:
                found.append(self._unwatched(informer) or self._watched(watch, informer))
        return Explanation(
            min(found, key=lambda each: each["state"] in UNRECONCILED_STATES, default=None),
            is_own=is_own_kind and sources.own(self.lookup.key) is not None,
        )

    def _unwatched(self, informer: Informer) -> Answer | None:
        """Return why the object's changes do not reach the controller, or None if they do."""
        name, lookup, selector = self._name, self.lookup, informer.scope.selector
        obj, namespace, leftover = lookup.obj, lookup.key[0], self._leftover_run(informer)
        if lookup.exists is False:
            where = named(lookup.kind, [lookup.key])
            return answer(name, "not-found", f"The cluster has no {where}.", leftover)
        if informer.leaves_out(namespace):
            return answer(
                name,
                "namespace-not-watched",
                f"It watches {lookup.kind.kind} objects only in "
                f"{listed(informer.namespaces.given, 20)}, and not in {namespace}.",
                self._finalizers_left(),
                fix=f"Move the object, or add `--namespace {namespace}` to `pilothouse run`."
                if not informer.namespace
                else "Move the object, or change the Watch's `namespace`.",
            )
        if obj and (unmet := selector.unmet(labels := obj["metadata"].get("labels") or {})):
            faults = (f"{k} {'does not match' if k in labels else 'is missing'}" for k in unmet)
            return answer(
                name,
                "not-selected",
                f"It takes only objects that match the selector {selector}, and the label "
                f"{listed(faults, 10)}.",
                self._finalizers_left(),
                leftover,
                fix="Label the object so that it matches.",
                paths=[format_path(("metadata", "labels", key)) for key in unmet],
            )
        if informer.scope.fields in lookup.unmatched_fields:
            return answer(
                name,
                "not-selected",
                f"It takes only objects that match the field selector {informer.scope.fields}, and "
                "this one does not.",
                self._finalizers_left(),
                leftover,
            )
        if obstacle := waiting_for(self.activity):
            return answer(name, "waiting", f"No run can start. {obstacle.rstrip('.')}.")
        if informer.namespaces.patterns and (obstacle := informer.obstacle(namespace)):
            return answer(name, "waiting", f"Its changes are not seen. {obstacle.rstrip('.')}.")
        if not is_current(informer, lookup):
            return answer(
                name,
                "waiting",
                "Its watch has yet to deliver the object as it now is."
                if obj
                else "Its cache has no such object, and the cluster could not be asked: "
                f"{lookup.error}",
                fix="If this lasts, look at the controller's watches.",
            )
        return None

    def _own(self) -> Answer:
        registration, key = self._registration, self.lookup.key
        if not registration.where or self._sources.own(key):
            return self.state_of(key)
        return answer(
            self._name,
            "not-selected",
            f"It takes only objects for which `{handler_name(registration.where)}` returns true "
            f"(registered at {registration.source}), and for this one it does not.",
            self._finalizers_left(),
            self._leftover_run(self._sources.primary),
        )

    def _leftover_run(self, informer: Informer) -> str:
        key = self.lookup.key
        if informer is self._sources.primary and self.activity.will_run(key):
            return f"The controller still has work for it. {self.state_of(key)['message']}"
        return ""

    def _finalizers_left(self) -> str:
        obj = self.lookup.obj
        held = managed_fields.finalizers(obj) if obj else ()
        own = [name for name, adder in held if adder == self.activity.field_manager]
        if not obj or not held:
            return ""
        effect = "Its deletion is waiting" if deleted_at(obj) else "A deletion would wait"
        if own:
            return f"{effect} on the finalizer {listed(own)}, which this controller added."
        if not deleted_at(obj):
            return ""
        if self.lookup.own_only:
            return f"{effect} on a finalizer."
        return f"{effect} on the finalizer {listed(name for name, _ in held)}."

    def _child(self, child_watch: ChildWatch) -> Answer:
        entry, sources = child_watch.informer.get(self.lookup.key), self._sources
        assert entry
        owners = [sources.key(*owner) for owner in child_watch.children.owners(entry)]
        if present := [key for key in owners if sources.own(key)]:
            return self._owned(child_watch.informer, present, "It belongs to")
        return answer(
            self._name,
            "not-owned",
            f"{self._why_not_owned(entry, owners)}, so its changes start no run.",
            fix="Write it with `owner=`, and with `adopt=True` to take over one that exists.",
            paths=["metadata.ownerReferences"],
        )

    def _why_not_owned(self, entry: CachedObject, owners: list[Key]) -> str:
        kind, obj, own_only = self._registration.kind, entry.load(), self.lookup.own_only
        if owners:
            selector = self._registration.selection
            reason = "does not exist" + (f" or match the selector {selector}" if selector else "")
            if self._registration.where:
                reason += ", or is left out by `where`"
            owner = f"a {kind.kind}" if own_only else named(kind, owners)
            return f"Its owner reference names {owner}, which {reason}"
        if other := controller_reference(obj):
            if own_only:
                return f"It is controlled by an object that is not a {kind.kind}"
            return f"It is controlled by {other['kind']} {other['name']}, not a {kind.kind}"
        references = obj["metadata"].get("ownerReferences") or ()
        if any(referenced_kind(each) == group_kind(kind) for each in references):
            return f"Its owner reference to a {kind.kind} lacks `controller: true`"
        return f"It has no owner reference to a {kind.kind}"

    def _watched(self, watch: Watch, informer: Informer) -> Answer:
        entry, sources = informer.get(self.lookup.key), self._sources
        assert entry
        mapper = f"The mapper `{mapper_name(watch)}`"
        try:
            asked = list(dict.fromkeys(sources.requested(watch, entry)))
        except BaseException as error:
            problem = f"raises on it ({clip(summary(error), 500)})"
        else:
            if keys := [key for key in asked if not sources.is_deselected(key)]:
                return self._owned(informer, keys, f"{mapper} maps it to")
            selected = " that matches the controller's selector" if asked else ""
            problem = f"maps it to nothing{selected}"
        return answer(self._name, "not-owned", f"{mapper} {problem}, so its changes start no run.")

    def _owned(self, informer: Informer, owners: list[Key], opening: str) -> Answer:
        """Answer for an object whose changes trigger `owners`. Include the first owner's state."""
        kind, first = self._registration.kind, owners[0]
        theirs = answer("", "not-found", "The controller has no such object.")
        if self._sources.own(first):
            theirs = self.state_of(first)
        state, message = theirs["state"], theirs["message"]
        owned = answer(
            self._name,
            "owned",
            f"{opening} {named(kind, owners)}, so its changes run that.",
            f"{named(kind, [first])} is {state}: {message}",
            fix=theirs["fix"],
            since=theirs["since"],
            next_at=theirs["next_at"],
            owner={**identity(kind, *first), "state": state, "message": message},
        )
        dropped = dropped_change(self.activity, informer.kind, self.lookup.key)
        return filtered(self.activity, dropped) | {"owner": owned["owner"]} if dropped else owned


def is_current(informer: Informer, lookup: ObjectLookup) -> bool:
    """Return whether the cache has the object's latest version, or is not meant to hold it."""
    entry, obj = informer.get(lookup.key), lookup.obj
    if obj is None:
        return entry is not None
    should_hold = (
        informer.reflector(lookup.key[0])
        and informer.scope.selector.matches(obj["metadata"].get("labels") or {})
        and informer.scope.fields not in lookup.unmatched_fields
    )
    latest = version_number(obj["metadata"]["resourceVersion"])
    return not should_hold or (entry is not None and version_number(entry.version) >= latest)
