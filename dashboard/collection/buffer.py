"""A bounded in-memory queue of records that wait to be sent, shared fairly among their sources."""

import heapq
import threading
import time
from collections import deque
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from dashboard.collection.record_size import encode_within_limit
from pilothouse.reports.records import FAILURES, Record

MAX_RECORDS = 50_000
MAX_BYTES = 32 * 2**20


class Source(NamedTuple):
    type: str  # The type of the source's records.
    name: str  # A controller's name, a webhook's path or an observed kind.


class BufferedRecord(NamedTuple):
    number: int
    at: float
    json: bytes


class RecordsToSend(NamedTuple):
    type: str
    entries: list[BufferedRecord]


class Dropped(NamedTuple):
    """How many records each source has lost, and the times of the first and last lost record."""

    by_source: Mapping[Source, int] = {}
    first_at: float | None = None
    last_at: float | None = None

    @property
    def records(self) -> int:
        return sum(self.by_source.values())


class _Backlog:
    """The records of one source."""

    def __init__(self) -> None:
        self.successes: deque[BufferedRecord] = deque()
        self.failures: deque[BufferedRecord] = deque()
        self.records = self.bytes = 0

    def oldest(self) -> deque[BufferedRecord]:
        """Return the queue whose first record is the oldest."""
        queues = filter(None, (self.successes, self.failures))
        return min(queues, key=lambda queue: queue[0].number)


class Buffer:
    """Holds records until the shipper takes them.

    When the buffer is full, the source with the largest backlog loses its oldest success. A source
    loses a failure only if it has no successes left.
    """

    def __init__(self, max_records: int = MAX_RECORDS, max_bytes: int = MAX_BYTES) -> None:
        self.dropped = Dropped()  # Other threads read this, so it is replaced and never mutated.
        self._max_records, self._max_bytes = max_records, max_bytes
        self._lock = threading.Lock()
        # An empty backlog is removed. The first backlog has waited the longest for a batch.
        self._backlogs: dict[Source, _Backlog] = {}
        self._appended = self._records = self._bytes = 0

    def __len__(self) -> int:
        return self._records

    def append(self, record: Record) -> None:
        """Add a record. This runs on the manager's event loop, so it never blocks or raises."""
        source, json, now = _source_of(record), encode_within_limit(record), time.time()
        with self._lock:
            if json is None:
                self._count_dropped(source, now)
                return
            self._appended += 1
            if (backlog := self._backlogs.get(source)) is None:
                backlog = self._backlogs[source] = _Backlog()
            queue = backlog.failures if _is_failure(record) else backlog.successes
            queue.append(BufferedRecord(self._appended, now, json))
            self._count(backlog, 1, len(json))
            while self._records > self._max_records:
                self._drop(max(self._backlogs, key=lambda each: self._backlogs[each].records))
            while self._bytes > self._max_bytes:
                self._drop(max(self._backlogs, key=lambda each: self._backlogs[each].bytes))

    def take(self, max_records: int, max_bytes: int) -> RecordsToSend | None:
        """Remove and return a batch of records of one type.

        The types take turns. Within a batch, each source gets an equal share of the bytes.
        """
        with self._lock:
            if not self._backlogs:
                return None
            record_type = next(iter(self._backlogs)).type
            sources = [source for source in self._backlogs if source.type == record_type]
            # The heap orders the sources by their bytes in the batch so far, and then by position.
            shares = [(0, place, source) for place, source in enumerate(sources)]
            entries: list[BufferedRecord] = []
            size = 0
            while shares and len(entries) < max_records and size < max_bytes:
                share, place, source = heapq.heappop(shares)
                entries.append(entry := self._pop(source, self._backlogs[source].oldest()))
                size += len(entry.json)
                if source in self._backlogs:
                    heapq.heappush(shares, (share + len(entry.json), place, source))
            for _, _, source in sorted(shares):
                self._backlogs[source] = self._backlogs.pop(source)  # Move the source to the end.
            return RecordsToSend(record_type, sorted(entries, key=attrgetter("number")))

    def drop_all(self) -> None:
        with self._lock:
            while self._backlogs:
                self._drop(next(iter(self._backlogs)))

    def oldest_at(self) -> float | None:
        with self._lock:
            return min((each.oldest()[0].at for each in self._backlogs.values()), default=None)

    def _drop(self, source: Source) -> None:
        backlog = self._backlogs[source]
        self._count_dropped(source, self._pop(source, backlog.successes or backlog.failures).at)

    def _pop(self, source: Source, queue: deque[BufferedRecord]) -> BufferedRecord:
        entry, backlog = queue.popleft(), self._backlogs[source]
        self._count(backlog, -1, -len(entry.json))
        if not backlog.records:
            del self._backlogs[source]
        return entry

    def _count(self, backlog: _Backlog, records: int, size: int) -> None:
        backlog.records += records
        backlog.bytes += size
        self._records += records
        self._bytes += size

    def _count_dropped(self, source: Source, at: float) -> None:
        counts, first_at, last_at = self.dropped
        counts = {**counts, source: counts.get(source, 0) + 1}
        self.dropped = Dropped(counts, min(first_at or at, at), max(last_at or at, at))


def _source_of(record: Record) -> Source:
    if record["type"] == "reconcile":
        return Source("reconcile", record["controller"])
    if record["type"] == "admission":
        return Source("admission", record["path"])
    return Source("change", record["kind"])


def _is_failure(record: Record) -> bool:
    if record["type"] == "admission":
        return (record["allowed"], record["code"]) != (True, 200)
    return record["type"] == "reconcile" and record["outcome"] in FAILURES
