"""Classifies what triggered a run, which shows whether the run's writes may be intended."""

from pilothouse.controller.run import Run
from pilothouse.kube.kind import Key, Kind


def is_scheduled(run: Run) -> bool:
    """Return whether a timer, the manager's start or Reconcile now triggered the run."""
    return any(cause.kind is None and cause.type != "retry" for cause in run.work.causes)


def follows_an_edit(run: Run, besides: tuple[Kind, Key]) -> bool:
    """Return whether another writer's edit triggered the run. Edits of `besides` do not count."""
    return any(
        cause.type in ("created", "updated")
        and not (cause.own_write or cause.is_status or (cause.kind, cause.source) == besides)
        for cause in run.work.causes
    )
