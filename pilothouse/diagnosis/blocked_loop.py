"""`slow-reconcile` as an error: an operator's code blocks the event loop."""

import asyncio
import math
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from types import FrameType

from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import PATIENCE
from pilothouse.handlers.calls import HandlerTask
from pilothouse.handlers.tracebacks import PACKAGE, Position, is_library, is_ours, position
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import span

# The loop counts as blocked once it is in the same call for this many samples in a row. A loop that
# is merely busy, or short of CPU, moves between calls.
_SAMPLES = 3
_SAMPLE_EVERY = 0.2  # Seconds.
_AWAIT = "Await an async version of that call, or wrap it in `asyncio.to_thread`"
# Maps the Pilothouse file that called the blocking code to a name for that code, and the fix.
_CALLERS = {
    f"{PACKAGE}handlers/calls.py": (
        "A handler",
        f"{_AWAIT}, or make the handler a plain `def`, which runs on a thread.",
    ),
    f"{PACKAGE}controller/sources.py": (
        "A filter or mapper",
        "Filters and mappers run on the event loop, so each call must be quick. Have it read only "
        "its arguments and the cache, and move the slow part into the reconciler.",
    ),
    f"{PACKAGE}runtime/runnable.py": ("A runnable", f"{_AWAIT}."),
}
_TASK = "A task that the operator started", f"{_AWAIT}."


@dataclass(frozen=True)
class _Block:
    """A line of code at which the event loop has been found blocked."""

    position: Position
    what: str
    fix: str
    run: Mapping[str, str] | None
    since: float
    last_at: float
    longest: float


class LoopWatchdog(Detector):
    """A thread that samples the event loop's stack whenever the loop does not respond."""

    code = "slow-reconcile"
    on_standby = True

    def __init__(self, context: DiagnosisContext, webhook_paths: Sequence[WebhookPath]) -> None:
        super().__init__(context)
        timeouts = (each.routing.timeout for path in webhook_paths for each in path.handlers)
        self._shortest_timeout = min(timeouts, default=math.inf)
        self.blocked = False
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._answered = True
        self._stopped = threading.Event()
        # The watchdog thread replaces this dict and never changes it, so any thread may read it.
        self._blocks: dict[str, _Block] = {}

    async def run(self) -> None:
        threading.Thread(target=self._watch, name="pilothouse-watchdog", daemon=True).start()
        try:
            await asyncio.Future()
        finally:
            self._stopped.set()

    def _answer(self) -> None:
        self._answered, self.blocked = True, False

    def _watch(self) -> None:
        samples = 0
        call: FrameType | None = None
        while not self._stopped.wait(_SAMPLE_EVERY):
            if self._answered:
                samples, call, self._answered = 0, None, False
                try:
                    self._loop.call_soon_threadsafe(self._answer)
                except RuntimeError:
                    return
                continue
            frames = self._operator_frames()
            outermost = frames[0][0] if frames else None
            samples = samples + 1 if outermost is call else 1
            call = outermost
            if samples >= _SAMPLES and outermost and (found := position(frames)):
                caller = outermost.f_back.f_code.co_filename if outermost.f_back else ""
                self._note(found, *_CALLERS.get(caller, _TASK), samples * _SAMPLE_EVERY)

    def _operator_frames(self) -> list[tuple[FrameType, int]]:
        """Return the loop's stack from the point where it entered the operator's code, or []."""
        top = sys._current_frames().get(self._loop_thread)
        frames = reversed(list(traceback.walk_stack(top))) if top else iter(())
        inside = list(dropwhile(lambda each: is_ours(each[0].f_code.co_filename), frames))
        caller = inside[0][0].f_back if inside else None
        if caller and caller.f_code.co_filename in _CALLERS:
            return inside
        # No known caller is on the stack. The first outside frame is then either a library that
        # Pilothouse uses, or a task that the operator started.
        files = (frame.f_code.co_filename for frame, _ in inside[:1])
        return inside if not all(map(is_library, files)) else []

    def _note(self, found: Position, what: str, fix: str, seconds: float) -> None:
        now, task = self.clock.now(), asyncio.current_task(self._loop)
        recent = {where: block for where, block in self._blocks.items() if self._is_recent(block)}
        earlier = recent.get(found.where)
        recent[found.where] = _Block(
            found,
            what,
            fix,
            task.run if isinstance(task, HandlerTask) else None,
            earlier.since if earlier else now - seconds,
            now,
            max(seconds, earlier.longest if earlier else 0),
        )
        self._blocks, self.blocked = recent, not self._answered

    def _is_recent(self, block: _Block) -> bool:
        return self.clock.since(block.last_at) < PATIENCE

    def _admission_gap(self, block: _Block) -> str:
        """Return a warning if the block was long enough for an admission to time out, or else "".

        A request that times out before its connection is accepted cannot be recorded.
        """
        if block.longest + 2 * _SAMPLE_EVERY < self._shortest_timeout:
            return ""
        first, last = (
            time.strftime("%H:%M:%S", time.gmtime(at)) for at in (block.since, block.last_at)
        )
        return (
            f"\nAdmissions that timed out between {first} and {last} UTC may be missing from "
            "history. The API server applied their webhook's failure policy."
        )

    def findings(self) -> Iterator[Finding]:
        for where, block in self._blocks.items():
            if not self._is_recent(block):
                continue
            run = block.run
            kind = self.context.controllers[run["controller"]].registration.kind if run else None
            yield finding(
                "slow-reconcile",
                "error",
                ["blocks", where],
                message=f"{run['controller'] if run else block.what} blocks the event loop at "
                f"{where}, for {span(block.longest)} or more at a time. Meanwhile no other "
                "controller runs, no webhook answers and the Lease is not renewed."
                + self._admission_gap(block),
                fix=block.fix,
                since=block.since,
                controllers=[run["controller"]] if run else [],
                kind=kind,
                objects=[(run["namespace"], run["name"])] if run and kind else [],
                snippet=block.position.stack,
            )
