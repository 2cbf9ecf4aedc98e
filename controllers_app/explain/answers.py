"""One answer for each controller that has to do with an object."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Q

from controllers_app.explain.asking import Asker
from controllers_app.explain.from_history import from_history, last_run_sentence
from controllers_app.explain.kinds import KnownKind, kinds_of
from controllers_app.explain.targets import Target, near, target_of
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus
from controllers_app.models import Change, Controller, Reconcile, ReconciledObject, RelatedObject
from controllers_app.models.managers import clusters
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.formats import relative
from pilothouse.kube.kind import Key
from pilothouse.reports.explanations import OUT_OF_REACH, Answer, Observation, Reply, answer
from pilothouse.reports.text import UNKNOWN_WRITER, object_key
from pilothouse.reports.wording import listed

_LINKS = 200


@dataclass(frozen=True)
class Explanation:
    target: Target
    status: ControllerStatus
    answer: Answer
    live: bool
    last_run: Reconcile | None  # of the owner, for a child
    pauses: list[PauseStatus]  # that cover it, or its owner

    @property
    def controller(self) -> Controller:
        return self.status.controller

    @property
    def is_in_reach(self) -> bool:
        return self.answer["state"] not in OUT_OF_REACH

    @property
    def is_reconciled(self) -> bool:
        """Whether the object itself is one that the controller can be asked to run or pause."""
        own = KnownKind(self.controller.api_version, self.controller.kind)
        return own == self.target.of and not self.answer["owner"] and self.status.state != "removed"


class Explainer:
    def __init__(self, target: Target, asker: Asker, operator: str = "") -> None:
        self.target, self._fleet = target, asker.fleet
        # The objects whose runs have written this one or been caused by it, latest first.
        links = target.rows_in(RelatedObject, self._fleet.cluster)
        self.links = list(links.select_related("controller__operator")[:_LINKS])
        controllers = filter_by_cluster(Controller.objects.listed(), self._fleet.cluster)
        self._statuses = [
            self._fleet.controller(each)
            for each in controllers
            if operator in ("", each.operator.name) and not each.refused
        ]
        self._observers = [
            observer.manager.operator
            for observer, each in self._fleet.observed
            if KnownKind(each["api_version"], each["kind"]) == target.of
            and operator in ("", observer.manager.operator.name)
        ]
        concerned = [
            each.controller.operator_id for each in self._statuses if self._is_concerned(each)
        ]
        self._replies: dict[int, Reply] = asker.ask(
            [*concerned, *(each.pk for each in self._observers)],
            {
                "type": "explain",
                "kinds": [(target.api_version, target.kind)],
                "namespace": target.namespace,
                "name": target.name,
                "own_only": scoping.allowed_operators().is_limited,
            },
        )

    @property
    def spans_clusters(self) -> bool:
        """If so, the name may be that of a different object on each."""
        return bool(clusters().names) and not self._fleet.cluster

    def explanations(self) -> list[Explanation]:
        """Controllers that its changes reach come first, and then those that have run for it."""
        said = {each.controller: self._said(each) for each in self._statuses}
        answering = [
            each
            for each in self._statuses
            if said[each.controller] or (not self._has_replied(each) and self._is_concerned(each))
        ]
        keys = {
            each.controller: self._key(each.controller, said[each.controller]) for each in answering
        }
        runs = _last_runs({controller: key for controller, key in keys.items() if key})
        found = []
        for status in answering:
            controller = status.controller
            key, live = keys[controller], said[controller]
            last_run, gone = runs.get(controller.pk, (None, None))
            pauses = [each for each in status.pauses if key and each.pause.covers(*key)]
            if live:
                given = self._completed(live, last_run, pauses, controller.cluster_label)
            else:
                is_own = self._reconciles_it(controller)
                link = None if is_own else self._link(controller)
                given = from_history(self._fleet, status, last_run, gone, pauses, link, is_own)
            found.append(Explanation(self.target, status, given, bool(live), last_run, pauses))
        return sorted(
            found,
            key=lambda each: (not each.is_in_reach, not each.last_run, not each.is_reconciled),
        )

    def observation(self) -> Observation | None:
        """None unless its kind is observed, or was."""
        last = self.target.rows_in(Change, self._fleet.cluster).first()
        if not (self._observers or last):
            return None
        if self.spans_clusters:
            message = "Its kind is observed. For how it stands, choose one cluster."
            return {"message": message, "converged": None, "owner": None}
        replies = (self._replies.get(each.pk) for each in self._observers)
        said = next((r["observation"] for r in replies if r and r["observation"]), None) or {
            "message": "No manager that observes it has answered, so how it stands is unknown.",
            "converged": None,
            "owner": last.owner or None if last else None,
        }
        if last is None:
            return said
        ago = relative((self._fleet.now - last.started_at).total_seconds()).replace(
            "now", "just now"
        )
        what = f"{listed(last.paths)} changed" if last.paths else f"it was {last.outcome}"
        news = f"On record, {ago}: {what}, by {last.writer or UNKNOWN_WRITER}."
        return said | {"message": f"{said['message']} {news}"}

    def children(self) -> list[Target]:
        """The watched objects that have an owner reference to it right now."""
        found = (target_of(**each) for reply in self._replies.values() for each in reply["objects"])
        return list(dict.fromkeys(found))

    def _is_concerned(self, status: ControllerStatus) -> bool:
        controller = status.controller
        if status.state == "removed":
            return controller.pk in self._run_by
        sources = status.report["sources"] if status.report else []
        kinds = [*kinds_of(controller), *((each["api_version"], each["kind"]) for each in sources)]
        return any(KnownKind(*each) == self.target.of for each in kinds) or bool(
            self._link(controller)
        )

    def _link(self, controller: Controller) -> RelatedObject | None:
        theirs = [link for link in self.links if link.controller_id == controller.pk]
        return next((link for link in theirs if link.written_at), theirs[0] if theirs else None)

    def _has_replied(self, status: ControllerStatus) -> bool:
        return status.controller.operator_id in self._replies and status.report is not None

    def _reconciles_it(self, controller: Controller) -> bool:
        return KnownKind(controller.api_version, controller.kind) == self.target.of

    def _said(self, status: ControllerStatus) -> Answer | None:
        """The answer of its manager, if that has given one."""
        controller = status.controller
        if (reply := self._replies.get(controller.operator_id)) is None:
            return None
        said = next(
            (each for each in reply["answers"] if each["controller"] == controller.key), None
        )
        link = self._link(controller)
        if not said and link and link.written_at and status.report:
            return self._unwatched(link, reply)
        return said

    def _key(self, controller: Controller, said: Answer | None) -> Key | None:
        """The object that the controller runs for: this one, or its owner."""
        if said and said["owner"]:
            return said["owner"]["namespace"], said["owner"]["name"]
        if self._reconciles_it(controller):
            return self.target.namespace, self.target.name
        link = self._link(controller)
        return (link.owner_namespace, link.owner_name) if link else None

    @cached_property
    def _run_by(self) -> set[int]:
        rows = ReconciledObject.objects.filter(self.target.rows)
        return set(rows.values_list("controller", flat=True))

    def _unwatched(self, link: RelatedObject, reply: Reply) -> Answer:
        controller = link.controller
        if reply["exists"] is False:
            return answer(controller.key, "not-found", f"The cluster has no {self.target}.")
        owner = object_key(link.owner_namespace, link.owner_name)
        return answer(
            controller.key,
            "not-owned",
            f"Its runs for {controller.kind} {owner} write it, but it does not watch "
            f"{self.target.kind} objects, so a change to this one starts no run.",
            fix="kopf follows no children. To repair one, add a `@kopf.on.event` for its kind."
            if controller.runs_kopf
            else f"Add {self.target.kind} to the controller's `owns`, and write it with `owner=`.",
        )

    def _completed(
        self, said: Answer, last_run: Reconcile | None, pauses: list[PauseStatus], cluster: str
    ) -> Answer:
        """Add what only the database knows."""
        state = said["owner"]["state"] if said["owner"] else said["state"]
        more: list[str] = []
        since: datetime | None = None
        if said["state"] == "not-found":
            since, like_it = self._deleted_at(cluster), self._near(cluster)
            ago = relative((self._fleet.now - since).total_seconds()) if since else ""
            more = [f"A run saw its deletion {ago}." if since else "", like_it]
        elif said["state"] == "filtered":
            has_run = last_run and last_run.started_at.timestamp() > (said["since"] or 0)
            more = ["Its owner has had a run since, for another cause."] * bool(
                has_run and said["owner"]
            )
        elif state == "paused" and pauses:
            since = pauses[-1].pause.created_at
            more = [f"{p.pause.by} paused {p.pause.scope}: “{p.pause.reason}”." for p in pauses[:3]]
        elif state in ("idle", "scheduled"):
            since = last_run.started_at if last_run else None
            more = [last_run_sentence(last_run, self._fleet.now)]
        return said | {
            "message": " ".join(filter(None, [said["message"], *more])),
            "since": since.timestamp() if since else said["since"],
        }

    def _deleted_at(self, cluster: str) -> datetime | None:
        latest = None
        objects = self.target.rows_in(ReconciledObject, cluster)
        if objects.filter(rank=ReconciledObject.Rank.DELETED).exists():
            # Runs that came after the deletion have no uid.
            runs = self.target.rows_in(Reconcile, cluster).exclude(uid="")
            latest = runs.values_list("started_at", flat=True).first()
        links = (link for link in self.links if link.is_deleted and link.cluster_label == cluster)
        return latest or next((link.deleted_at for link in links), None)

    def _near(self, cluster: str) -> str:
        similar = near(self.target.name, cluster, self.target.of)
        others = [each for each in similar if each != self.target]
        keys = [object_key(each.namespace, each.name) for each in others]
        return f"On record with a name like it: {listed(keys, 5)}." if keys else ""


def _last_runs(keys: Mapping[Controller, Key]) -> dict[int, tuple[Reconcile | None, str | None]]:
    """By the controller's id, each with how its object had gone, if it had."""
    each = (
        Q(controller=c, namespace=namespace, name=name) for c, (namespace, name) in keys.items()
    )
    rows = ReconciledObject.objects.filter(Q(Q(pk__in=[]), *each, _connector=Q.OR)).with_last_run()
    ids = [row.last_run_id for row in rows if row.last_run_id]
    runs = Reconcile.objects.filter(pk__in=ids).defer("logs", "traceback", "tasks")
    by_id = {run.pk: run for run in runs}
    return {row.controller_id: (by_id.get(row.last_run_id or 0), row.gone) for row in rows}
