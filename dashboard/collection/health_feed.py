"""Takes the health of objects from a manager, for the shipper to send.

Health is not buffered like history. The manager keeps each object's latest health until it is
taken, so nothing is dropped however long shipping stalls.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from controllers_app.models import TrackedObject
from pilothouse.reports.health import HealthRecord, Recalled
from pilothouse.reports.wire import encode
from pilothouse.runtime import ManagerStopped

TAKE_RECORDS = 1000
TAKE_EVERY = 1  # In seconds. An object that changes many times in between is stored once.
RECALL_ROWS = 2000


class HealthFeed:
    """Supplies batches of health records. Call its methods only from the shipper's thread."""

    def __init__(
        self,
        identity: str,
        take: Callable[[int], list[HealthRecord]],
        recall: Callable[[Sequence[Recalled]], None],
        is_cluster_known: Callable[[], bool] = lambda: True,
    ) -> None:
        self._identity, self._take, self._recall = identity, take, recall
        # Until the manager is registered on its cluster, its row may belong to another cluster.
        self._is_cluster_known = is_cluster_known
        self._leading_since: float | None = None
        # The id of the last stored row that the manager has been given since it began to lead. It
        # is None once the manager has been given every row.
        self._recalled_through: int | None = 0
        self._taken: deque[bytes] = deque()
        self._take_at = -math.inf

    def follow(self, leading_since: float | None) -> None:
        """Note when the manager began to lead, or None if it is not leading."""
        if leading_since != self._leading_since:
            self._leading_since, self._recalled_through = leading_since, 0

    def has_work(self, now: float) -> bool:
        is_due = self._recalled_through is not None or now >= self._take_at
        is_leading = self._leading_since is not None and self._is_cluster_known()
        return bool(self._taken) or (is_leading and is_due)

    def next_records(self, now: float, max_bytes: int) -> list[bytes]:
        """Return the encoded records of the next batch. The list is empty if nothing is due."""
        if not self._taken and self.has_work(now):
            with suppress(TimeoutError, ManagerStopped):
                self._refill(now)
        records = []
        while self._taken and max_bytes > 0:
            records.append(self._taken.popleft())
            max_bytes -= len(records[-1])
        return records

    def _refill(self, now: float) -> None:
        if self._recalled_through is not None:
            self._recall_chunk(after=self._recalled_through)
        if self._recalled_through is None:
            self._taken.extend(map(encode, self._take(TAKE_RECORDS)))
            if len(self._taken) < TAKE_RECORDS:
                self._take_at = now + TAKE_EVERY

    def _recall_chunk(self, after: int) -> None:
        """Give the manager the next chunk of the health facts that earlier leaders stored."""
        ours = TrackedObject.objects.present().filter(operator__managers__identity=self._identity)
        remaining = ours.filter(pk__gt=after, facts__isnull=False).order_by("pk")
        columns = ("pk", "controller__key", "namespace", "name", "uid", "facts")
        rows = list(remaining.values_list(*columns)[:RECALL_ROWS])
        self._recall(
            [
                Recalled(controller=key, namespace=namespace, name=name, uid=uid, facts=facts)
                for _, key, namespace, name, uid, facts in rows
            ]
        )
        self._recalled_through = rows[-1][0] if len(rows) == RECALL_ROWS else None
