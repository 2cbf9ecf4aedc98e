"""Stores a batch of records exactly once, however often it is delivered."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
from django.db import Error, OperationalError, connection, transaction
from django.utils import timezone

from controllers_app.models import IngestState, SetAsideBatch
from core_app.outages import explain, is_outage
from core_app.times import from_epoch
from dashboard.database import schema
from pilothouse.reports.records import Record
from pilothouse.reports.text import clip
from pilothouse.reports.wire import Batch, decode

logger = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R", bound=Record)

_KEPT_PAYLOAD_CHARS = 100_000
_RETRY_DELAYS = (0.1, 0.5, 1, 2)


def retry_outages(write: Callable[[], T]) -> T | None:
    """Call `write`, and retry it during a short database outage.

    After a longer outage, return None. The manager will resend whatever is not stored.
    """
    for delay in (*_RETRY_DELAYS, None):
        try:
            return write()
        except Error as error:
            if not is_outage(error):
                raise
            connection.close()
            if delay is None:
                logger.warning("Cannot write to the database. %s", explain(error))
            else:
                time.sleep(delay)
    return None


def store_batch(
    batch: Batch, version: int, shape: type[list[R]], insert: Callable[[int, list[R]], None]
) -> None:
    """Call `insert(operator_id, records)`, in the transaction that marks the batch as stored."""

    def store(state: IngestState, payload: str) -> None:
        records = decode(payload, shape, version)
        insert(state.manager.operator_id, records)
        times = [from_epoch(max(map(_time_of, records), default=0)), state.last_record_at]
        state.last_record_at = max(filter(None, times))

    try:
        _write_once(batch, lambda state: store(state, batch.payload))
    except Exception as error:
        if is_outage(error):
            raise
        if schema.compare() is not schema.Schema.CURRENT:
            raise OperationalError("The database is being migrated") from error
        # The batch itself is at fault, so resending it would only delay the batches behind it.
        reason = clip(f"{type(error).__name__}: {error}")
        _write_once(batch, lambda state: _store_valid_records(state, batch, store, reason))


def _time_of(record: Record) -> float:
    return record["at"] if record["type"] == "change" else record["started_at"]


@transaction.atomic
def _write_once(batch: Batch, write: Callable[[IngestState], None]) -> None:
    """Call `write` and mark the batch as stored, unless it is already marked."""
    states = (
        IngestState.objects.select_for_update(of=["self"])
        .select_related("manager")
        .defer("snapshot")
    )
    state = states.filter(manager__identity=batch.identity).first()
    if state is None:
        logger.warning(
            "Ignoring a batch from %s, which this database does not know", batch.identity
        )
        return
    if state.has(batch.sequence):
        return
    write(state)
    through = max(state.stored_through, batch.settled)
    beyond = {*state.stored_beyond, batch.sequence}
    while through + 1 in beyond:
        through += 1
    state.stored_through, state.stored_beyond = through, sorted(n for n in beyond if n > through)
    state.save(
        update_fields=["stored_through", "stored_beyond", "records_set_aside", "last_record_at"]
    )


def _store_valid_records(
    state: IngestState, batch: Batch, store: Callable[[IngestState, str], None], reason: str
) -> None:
    """Store the batch's valid records, and keep the others in a `SetAsideBatch`."""
    try:
        records = [bytes(each).decode() for each in decode(batch.payload, list[msgspec.Raw])]
    except ValueError:
        payload, lost = batch.payload, batch.size
    else:
        refused = _store_by_halves(records, lambda some: store(state, _array(some)))
        payload, lost = _array(refused), batch.size - (len(records) - len(refused))
    if lost:
        SetAsideBatch.objects.create(
            manager=state.manager,
            sequence=batch.sequence,
            at=timezone.now(),
            records=lost,
            error=reason,
            payload=clip(payload, _KEPT_PAYLOAD_CHARS),
        )
        state.records_set_aside += lost
        logger.error("Set aside %d records from %s: %s", lost, batch.identity, reason)


def _store_by_halves(records: list[str], store: Callable[[list[str]], None]) -> list[str]:
    """Store the records, bisecting on failure, and return those that cannot be stored."""
    try:
        with transaction.atomic():
            store(records)
    except Exception as error:
        if is_outage(error):
            raise
        if not (half := len(records) // 2):
            return records
        return _store_by_halves(records[:half], store) + _store_by_halves(records[half:], store)
    return []


def _array(records: list[str]) -> str:
    return f"[{','.join(records)}]"
