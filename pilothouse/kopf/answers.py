"""Explains an object's state with kopf, where that differs from a native controller's."""

import time
from collections.abc import Sequence

from pilothouse.kopf.fixes import FIXES
from pilothouse.kopf.progress import ObjectProgress
from pilothouse.registry.kopf_handlers import KopfHandler
from pilothouse.reports.explanations import Answer, answer
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed, span


def adapt_to_kopf(
    usual: Answer,
    progress: ObjectProgress | None,
    handlers: Sequence[KopfHandler],
    daemons: Sequence[str],
) -> Answer:
    """Turn the answer that a native controller would give into one about kopf's handlers."""
    if usual["state"] in ("idle", "scheduled"):
        usual = _when_idle(usual, progress, handlers)
    running = f" Daemons that are running: {listed(daemons, 10)}." if daemons else ""
    has_no_fix = usual["state"] in ("backing-off", "queued") and not usual["fix"]
    fix = "" if has_no_fix else FIXES.get(usual["state"], usual["fix"])
    return usual | {"message": clip(usual["message"] + running), "fix": fix}


def _when_idle(
    usual: Answer, progress: ObjectProgress | None, handlers: Sequence[KopfHandler]
) -> Answer:
    name, next_at = usual["controller"], usual["next_at"]
    if progress is None:
        return answer(
            name,
            "waiting",
            "kopf has yet to look at it.",
            fix="If this lasts, look at kopf's log. kopf waits until it has indexed every kind.",
        )
    active = [each for each in handlers if each.type != "index"]
    if not active:
        return answer(name, "idle", "kopf only indexes this kind.")
    if progress.is_selected is False:
        return answer(
            name,
            "not-selected",
            f"It matches the filters of no handler: {_listed(active)}.",
            fix="If it should be handled, change it so that it matches.",
        )
    soonest = min(progress.due, key=lambda each: progress.due[each].at, default="")
    later = f"{soonest} is next called in {span(next_at - time.time())}." if next_at else ""
    if progress.ignored and not (progress.ignored[1].is_status and next_at):
        at, cause = progress.ignored
        return answer(
            name,
            "filtered",
            f"{cause.writer or UNKNOWN_WRITER.capitalize()} changed {listed(cause.paths)} "
            f"{span(time.time() - at)} ago, and kopf called no handler for that.",
            later,
            fix="If a handler should act on that field, add a `@kopf.on.field` for it.",
            since=at,
            next_at=next_at,
            paths=cause.paths,
            writer=cause.writer,
        )
    if next_at:
        return answer(name, "scheduled", later, next_at=next_at)
    return answer(name, "idle", "No change is waiting to be handled.")


def _listed(handlers: Sequence[KopfHandler]) -> str:
    return listed((f"{each.id} ({each.filters or each.type})" for each in handlers), 6)
