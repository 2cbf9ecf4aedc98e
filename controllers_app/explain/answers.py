"""Collects one answer about an object from each controller that reconciles or watches it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Q

from controllers_app.explain.from_history import ago, from_history, last_run_sentence
from controllers_app.explain.handlers import HandlerRow, handlers_from_history, handlers_from_reply
from controllers_app.explain.health import Judgement, Judgements
from controllers_app.explain.kinds import KnownKind, kinds_of
from controllers_app.explain.manager_client import ManagerClient
from controllers_app.explain.targets import Target, objects_in, similar_objects
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus
from controllers_app.models import Change, Controller, Reconcile, RelatedObject, TrackedObject
from controllers_app.models.managers import clusters
from core_app.cluster_filter import filter_by_cluster
from core_app.database import any_of
from pilothouse.kube.kind import Key
from pilothouse.reports.explanations import UNRECONCILED_STATES, Answer, Observation, Reply, answer
from pilothouse.reports.text import UNKNOWN_WRITER, object_key
from pilothouse.reports.wording import listed

_MAX_LINKS = 200


@dataclass(frozen=True)
class Explanation:
    """One controller's answer about the target."""

    target: Target
    status: ControllerStatus
    answer: Answer
    live: bool  # False if the answer comes from history.
    last_run: Reconcile | None  # For a child, this is its owner's last run.
    pauses: list[PauseStatus]  # The pauses that cover the object or its owner.
    judgement: Judgement  # For a child, this is about the child itself.

    @cached_property
    def handlers(self) -> list[HandlerRow]:
        """The handlers that could apply to the object, if kopf runs the controller."""
        if replied := self.answer.get("handlers"):  # An older manager's reply lacks the key.
            return handlers_from_reply(self.controller, self.target, replied)
        if not self.live and self.is_reconciled and self.last_run:
            return handlers_from_history(self.controller, self.target, self.last_run.uid)
        return []

    @property
    def controller(self) -> Controller:
        return self.status.controller

    @property
    def covers_object(self) -> bool:
        """Whether the object is within the controller's namespaces, selector and ownership."""
        return self.answer["state"] not in UNRECONCILED_STATES

    @property
    def is_reconciled(self) -> bool:
        """Whether the controller reconciles the object itself, so it can be run or paused."""
        own = KnownKind(self.controller.api_version, self.controller.kind)
        return (
            own == self.target.known_kind
            and not self.answer["owner"]
            and self.status.state != "removed"
        )


class Explainer:
    """Asks the managers about one object when it is created, and combines their replies."""

    def __init__(self, target: Target, client: ManagerClient, operator: str = "") -> None:
        self.target, self._fleet = target, client.fleet
        # Each link leads to an object whose runs wrote the target or were triggered by it. The
        # latest link comes first.
        links = target.rows_in(RelatedObject, self._fleet.cluster)
        self.links = list(links.select_related("controller__operator")[:_MAX_LINKS])
        controllers = filter_by_cluster(Controller.objects.listed(), self._fleet.cluster)
        self._statuses = [
            self._fleet.controller(each)
            for each in controllers
            if operator in ("", each.operator.name) and not each.refused
        ]
        self._observers = [
            observer.manager.operator
            for observer, each in self._fleet.observed
            if KnownKind(each["api_version"], each["kind"]) == target.known_kind
            and operator in ("", observer.manager.operator.name)
        ]
        relevant = [
            each.controller.operator_id for each in self._statuses if self._is_relevant(each)
        ]
        asked = [*relevant, *(each.pk for each in self._observers)]
        kinds = [target.known_kind]
        self._replies = client.ask(asked, "explain", kinds, target.namespace, target.name)
        current = [each.controller for each in self._statuses if each.state != "removed"]
        self._judgements = Judgements(target, self._fleet, current, self._replies, operator)

    @property
    def spans_clusters(self) -> bool:
        """Whether several clusters are shown. The name may mean a different object on each."""
        return bool(clusters().names) and not self._fleet.cluster

    def explanations(self) -> list[Explanation]:
        """Return the answers, starting with controllers that cover the object and have run it."""
        replied = {each.controller: self._live_answer(each) for each in self._statuses}
        answering = [
            each
            for each in self._statuses
            if replied[each.controller] or (not self._has_replied(each) and self._is_relevant(each))
        ]
        keys = {
            each.controller: self._reconciled_key(each.controller, replied[each.controller])
            for each in answering
        }
        runs = _last_runs({controller: key for controller, key in keys.items() if key})
        found = []
        for status in answering:
            controller = status.controller
            key, live = keys[controller], replied[controller]
            last_run, gone = runs.get(controller.pk, (None, None))
            pauses = [each for each in status.pauses if key and each.pause.covers(*key)]
            judgement = self._judgements.of(controller)
            if live:
                given = self._add_history(live, last_run, pauses, controller.cluster_label)
            else:
                is_own = self._reconciles_kind(controller)
                link = None if is_own else self._link(controller)
                given = from_history(self._fleet, status, last_run, gone, pauses, link, is_own)
            given = _with_caveat(given, judgement)
            found.append(
                Explanation(self.target, status, given, bool(live), last_run, pauses, judgement)
            )
        return sorted(
            found,
            key=lambda each: (not each.covers_object, not each.last_run, not each.is_reconciled),
        )

    def judgement(self) -> Judgement:
        """Return the object's overall health. It is empty if the answer spans several clusters."""
        return Judgement() if self.spans_clusters else self._judgements.overall()

    def observed_judgement(self) -> Judgement:
        """Return the health that the object's observers give it."""
        return Judgement() if self.spans_clusters else self._judgements.without_controller()

    def observation(self) -> Observation | None:
        """Return the state of an observed object, or None if its kind was never observed."""
        last = self.target.rows_in(Change, self._fleet.cluster).first()
        if not (self._observers or last or self._judgements.was_observed):
            return None
        if self.spans_clusters:
            message = "Its kind is observed. Choose one cluster to see its state."
            return {"message": message, "converged": None, "owner": None}
        replies = (self._replies.get(each.pk) for each in self._observers)
        why = "No manager that observes it has answered"
        if not self._observers:
            why = "No running manager observes its kind"
        replied = next((r["observation"] for r in replies if r and r["observation"]), None) or {
            "message": f"{why}, so its state is unknown.",
            "converged": None,
            "owner": last.owner or None if last else None,
        }
        if last is None:
            return replied
        when, writer = ago(last.started_at, self._fleet.now), last.writer or UNKNOWN_WRITER
        what = f"{listed(last.paths)} changed" if last.paths else f"it was {last.outcome}"
        last_change = f"The last recorded change was {when}: {what}, by {writer}."
        return replied | {"message": f"{replied['message']} {last_change}"}

    def children(self) -> list[Target]:
        """Return the watched objects that now have an owner reference to the target."""
        return objects_in(self._replies.values())

    @cached_property
    def watched_kinds(self) -> set[KnownKind]:
        """The kinds that are reconciled, watched or observed. Their objects can be explained."""
        observed = ((each["api_version"], each["kind"]) for _, each in self._fleet.observed)
        used = (kind for status in self._statuses for kind in _watched_by(status))
        return {*used, *(KnownKind(*each) for each in observed)}

    def _is_relevant(self, status: ControllerStatus) -> bool:
        """Return whether the controller watches the target's kind, or has touched the target."""
        controller = status.controller
        if status.state == "removed":
            return controller.pk in self._controllers_with_runs
        return self.target.known_kind in _watched_by(status) or bool(self._link(controller))

    def _link(self, controller: Controller) -> RelatedObject | None:
        """Return the controller's link to the target, preferring one whose runs wrote it."""
        theirs = [link for link in self.links if link.controller_id == controller.pk]
        return next((link for link in theirs if link.written_at), theirs[0] if theirs else None)

    def _has_replied(self, status: ControllerStatus) -> bool:
        return status.controller.operator_id in self._replies and status.report is not None

    def _reconciles_kind(self, controller: Controller) -> bool:
        return KnownKind(controller.api_version, controller.kind) == self.target.known_kind

    def _live_answer(self, status: ControllerStatus) -> Answer | None:
        """Return the answer from the controller's manager, if it gave one."""
        controller = status.controller
        if (reply := self._replies.get(controller.operator_id)) is None:
            return None
        replied = next(
            (each for each in reply["answers"] if each["controller"] == controller.key), None
        )
        link = self._link(controller)
        if not replied and link and link.written_at and status.report:
            return self._unwatched_child_answer(link, reply)
        return replied

    def _reconciled_key(self, controller: Controller, replied: Answer | None) -> Key | None:
        """Return the key that the controller runs for: the target's own, or its owner's."""
        if replied and replied["owner"]:
            return replied["owner"]["namespace"], replied["owner"]["name"]
        if self._reconciles_kind(controller):
            return self.target.namespace, self.target.name
        link = self._link(controller)
        return (link.owner_namespace, link.owner_name) if link else None

    @cached_property
    def _controllers_with_runs(self) -> set[int]:
        rows = TrackedObject.objects.filter(self.target.condition).exclude(last_run_at=None)
        return set(rows.values_list("controller", flat=True))

    def _unwatched_child_answer(self, link: RelatedObject, reply: Reply) -> Answer:
        """Return the answer for an object that the controller writes, but does not watch."""
        controller = link.controller
        if reply["exists"] is False:
            return answer(controller.key, "not-found", f"The cluster has no {self.target}.")
        owner = object_key(link.owner_namespace, link.owner_name)
        return answer(
            controller.key,
            "not-owned",
            f"Runs for {controller.kind} {owner} write it, but the controller does not watch "
            f"{self.target.kind} objects, so a change to this one starts no run.",
            fix="kopf follows no children. If a change here should be acted on, handle this kind."
            if controller.runs_kopf
            else f"Add {self.target.kind} to the controller's `owns`, and write it with `owner=`.",
        )

    def _add_history(
        self, replied: Answer, last_run: Reconcile | None, pauses: list[PauseStatus], cluster: str
    ) -> Answer:
        """Complete a manager's answer with what only the database knows."""
        state = replied["owner"]["state"] if replied["owner"] else replied["state"]
        more: list[str] = []
        since: datetime | None = None
        if replied["state"] == "not-found":
            since, similar_names = self._deleted_at(cluster), self._similar_names(cluster)
            more = [
                f"A run saw its deletion {ago(since, self._fleet.now)}." if since else "",
                similar_names,
            ]
        elif replied["state"] == "filtered":
            has_run = last_run and last_run.started_at.timestamp() > (replied["since"] or 0)
            if has_run and replied["owner"]:
                more = ["Its owner has had a run since, for another cause."]
        elif state == "paused" and pauses:
            since = pauses[-1].pause.created_at
            more = [f"{p.pause.by} paused {p.pause.scope}: “{p.pause.reason}”." for p in pauses[:3]]
        elif state in ("idle", "scheduled"):
            since = last_run.started_at if last_run else None
            more = [last_run_sentence(last_run, self._fleet.now)]
        return replied | {
            "message": " ".join(filter(None, [replied["message"], *more])),
            "since": since.timestamp() if since else replied["since"],
        }

    def _deleted_at(self, cluster: str) -> datetime | None:
        """Return when a run saw the target's deletion, or None if no run did."""
        latest = None
        objects = self.target.rows_in(TrackedObject, cluster)
        if objects.filter(rank=TrackedObject.Rank.DELETED).exists():
            # Runs that came after the deletion have no uid.
            runs = self.target.rows_in(Reconcile, cluster).exclude(uid="")
            latest = runs.values_list("started_at", flat=True).first()
        links = (link for link in self.links if link.is_deleted and link.cluster_label == cluster)
        return latest or next((link.deleted_at for link in links), None)

    def _similar_names(self, cluster: str) -> str:
        similar = similar_objects(self.target.name, cluster, self.target.known_kind)
        others = [each for each in similar if each != self.target]
        keys = [object_key(each.namespace, each.name) for each in others]
        return f"Objects with similar names: {listed(keys, 5)}." if keys else ""


def _watched_by(status: ControllerStatus) -> list[KnownKind]:
    sources = status.report["sources"] if status.report else []
    more = ((each["api_version"], each["kind"]) for each in sources)
    return [KnownKind(*each) for each in (*kinds_of(status.controller), *more)]


def _with_caveat(given: Answer, judgement: Judgement) -> Answer:
    """Add the object's health to an answer that could be misread as saying that it is healthy."""
    is_unwell = judgement.health in ("degraded", "terminating")
    if given["state"] not in ("idle", "scheduled") or not is_unwell:
        return given
    return given | {"message": f"{given['message']} Even so, the object is {judgement.health}."}


def _last_runs(keys: Mapping[Controller, Key]) -> dict[int, tuple[Reconcile | None, str | None]]:
    """Return each controller's last run for its key, and `TrackedObject.gone`, by controller id."""
    each = (
        Q(controller=c, namespace=namespace, name=name) for c, (namespace, name) in keys.items()
    )
    rows = TrackedObject.objects.filter(any_of(each)).with_last_run()
    ids = [row.last_run_id for row in rows if row.last_run_id]
    unused = ("logs", "traceback", "tasks", *Reconcile.SEARCHED.columns)
    runs = Reconcile.objects.filter(pk__in=ids).defer(*unused)
    by_id = {run.pk: run for run in runs}
    return {
        row.controller_id: (by_id.get(row.last_run_id or 0), row.gone)
        for row in rows
        if row.controller_id and row.last_run_at
    }
