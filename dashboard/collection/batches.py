"""Stores a batch of records exactly once, however often it is delivered."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from django.db import Error, OperationalError, connection, transaction
from django.utils import timezone

from controllers_app.ingest.health import upsert_health
from controllers_app.models import CheckState, IngestState, SetAsideBatch
from core_app.outages import explain, is_disk_full, is_outage
from core_app.times import from_epoch
from dashboard.database import schema
from pilothouse.reports.health import HealthRecord
from pilothouse.reports.records import Record
from pilothouse.reports.text import clip, counted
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
                _note_full_disk(error)
            else:
                time.sleep(delay)
    return None


def _note_full_disk(error: Error) -> None:
    """Record that the disk is full, so that the dashboard can say why nothing is stored.

    Updating one existing row often needs no new space.
    """
    if is_disk_full(error):
        with suppress(Error):
            CheckState.objects.update(disk_full_at=timezone.now())


def store_batch(
    batch: Batch, version: int, shape: type[list[R]], insert: Callable[[int, list[R]], None]
) -> None:
    """Call `insert(operator_id, records)`, in the transaction that marks the batch as stored."""

    def store(state: IngestState, payload: str) -> None:
        records = decode(payload, shape, version)
        insert(state.manager.operator_id, records)
        times = [from_epoch(max(map(_time_of, records), default=0)), state.last_record_at]
        state.last_record_at = max(filter(None, times))

    _store_or_refuse(batch, store, _set_aside)


def store_health_batch(batch: Batch) -> None:
    """Store a batch of health records.

    Health is not history, so records that cannot be stored are only logged, and not set aside.
    """

    def store(state: IngestState, payload: str) -> None:
        upsert_health(state.manager.operator_id, decode(payload, list[HealthRecord]))

    def log(state: IngestState, refused: Batch, reason: str) -> None:
        logger.error(
            "Cannot store the health of %s from %s: %s",
            counted(refused.size, "object"),
            refused.identity,
            reason,
        )

    _store_or_refuse(batch, store, log)


def _store_or_refuse(
    batch: Batch,
    store: Callable[[IngestState, str], None],
    on_refused: Callable[[IngestState, Batch, str], None],
) -> None:
    """Store the batch. Give the records that cannot be stored, and the error, to `on_refused`."""
    try:
        _write_once(batch, lambda state: store(state, batch.payload))
    except Exception as error:
        if is_outage(error):
            raise
        if schema.compare() is not schema.Schema.CURRENT:
            raise OperationalError("The database is being migrated") from error
        # The batch itself is at fault, so resending it would only delay the batches behind it.
        reason = clip(f"{type(error).__name__}: {error}")

        def store_the_rest(state: IngestState) -> None:
            if (refused := _store_valid_records(state, batch, store)).size:
                on_refused(state, refused, reason)

        _write_once(batch, store_the_rest)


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
    state: IngestState, batch: Batch, store: Callable[[IngestState, str], None]
) -> Batch:
    """Store the batch's valid records, and return a batch of the others."""
    try:
        records = [bytes(each).decode() for each in decode(batch.payload, list[msgspec.Raw])]
    except ValueError:
        return batch
    refused = _store_by_halves(records, lambda some: store(state, _array(some)))
    return batch._replace(payload=_array(refused), size=batch.size - (len(records) - len(refused)))


def _set_aside(state: IngestState, refused: Batch, reason: str) -> None:
    SetAsideBatch.objects.create(
        manager=state.manager,
        sequence=refused.sequence,
        at=timezone.now(),
        records=refused.size,
        error=reason,
        payload=clip(refused.payload, _KEPT_PAYLOAD_CHARS),
    )
    state.records_set_aside += refused.size
    logger.error("Set aside %d records from %s: %s", refused.size, refused.identity, reason)


def _store_by_halves(records: list[str], store: Callable[[list[str]], None]) -> list[str]:
    """Store the records, and return those that cannot be stored.

    If a list of records fails, each half of the list is tried separately.
    """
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
