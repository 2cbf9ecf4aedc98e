"""Records on their way out, within a fixed amount of memory."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from pilothouse.reports.records import FAILURES, Record
from pilothouse.reports.wire import cleaned, encode

MAX_RECORDS = 50_000
MAX_BYTES = 32 * 2**20
MAX_RECORD_BYTES = 2**20


class BufferedRecord(NamedTuple):
    number: int
    at: float
    json: bytes


class Taken(NamedTuple):
    type: str
    entries: list[BufferedRecord]


class Dropped(NamedTuple):
    records: int = 0
    first_at: float | None = None
    last_at: float | None = None


class Buffer:
    """When it is full, the oldest successes go first, and failures only once there are none."""

    def __init__(self, max_records: int = MAX_RECORDS, max_bytes: int = MAX_BYTES) -> None:
        self.dropped = Dropped()
        self._max_records, self._max_bytes = max_records, max_bytes
        self._lock = threading.Lock()
        self._successes: defaultdict[str, deque[BufferedRecord]] = defaultdict(deque)  # by type
        self._failures: defaultdict[str, deque[BufferedRecord]] = defaultdict(deque)
        self._appended = self._records = self._bytes = 0

    def __len__(self) -> int:
        return self._records

    def append(self, record: Record) -> None:
        """Runs on the manager's event loop, so it never waits for anything slow, or raises."""
        json, now = _encoded(record), time.time()
        with self._lock:
            if json is None:
                self._count_dropped(now)
                return
            self._appended += 1
            self._records += 1
            self._bytes += len(json)
            queues = self._failures if _is_failure(record) else self._successes
            queues[record["type"]].append(BufferedRecord(self._appended, now, json))
            while self._records > self._max_records or self._bytes > self._max_bytes:
                queue = _oldest(self._successes.values()) or _oldest(self._failures.values())
                self._count_dropped(self._pop(queue).at)

    def take(self, max_records: int, max_bytes: int) -> Taken | None:
        """The oldest record, and those of its type that follow it, until a limit is reached."""
        with self._lock:
            heads = [
                (queue[0].number, record_type)
                for record_type, queue in (*self._successes.items(), *self._failures.items())
                if queue
            ]
            if not heads:
                return None
            taken, size = Taken(min(heads)[1], []), 0
            queues = self._successes[taken.type], self._failures[taken.type]
            while len(taken.entries) < max_records and size < max_bytes and any(queues):
                taken.entries.append(entry := self._pop(_oldest(queues)))
                size += len(entry.json)
            return taken

    def drop_all(self) -> None:
        with self._lock:
            for queue in (*self._successes.values(), *self._failures.values()):
                while queue:
                    self._count_dropped(self._pop(queue).at)

    def oldest_at(self) -> float | None:
        with self._lock:
            queue = _oldest((*self._successes.values(), *self._failures.values()))
            return queue[0].at if queue else None

    def _pop(self, queue: deque[BufferedRecord]) -> BufferedRecord:
        entry = queue.popleft()
        self._records -= 1
        self._bytes -= len(entry.json)
        return entry

    def _count_dropped(self, at: float) -> None:
        records, first_at, last_at = self.dropped
        self.dropped = Dropped(records + 1, min(first_at or at, at), max(last_at or at, at))


def _oldest(queues: Iterable[deque[BufferedRecord]]) -> deque[BufferedRecord]:
    return min(filter(None, queues), key=lambda queue: queue[0].number, default=deque())


def _is_failure(record: Record) -> bool:
    if record["type"] == "admission":
        return (record["allowed"], record["code"]) != (True, 200)
    return record["type"] == "reconcile" and record["outcome"] in FAILURES


def _encoded(record: Record) -> bytes | None:
    try:
        json = encode(record)
        if len(json) > MAX_RECORD_BYTES:
            json = encode(cleaned(record))
    except TypeError:
        return None
    # A copy, because orjson leaves spare room behind its result that would not be counted.
    return bytes(memoryview(json)) if len(json) <= MAX_RECORD_BYTES else None
