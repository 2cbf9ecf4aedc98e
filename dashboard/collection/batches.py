"""Store a batch of records exactly once, however often and to however many workers it comes."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from django.db import Error, OperationalError, connection, transaction
from django.utils import timezone

from controllers_app.models import Feed, SetAsideBatch
from core_app.outages import explain, is_outage
from dashboard.database import schema
from pilothouse.reports.text import clip
from pilothouse.reports.wire import Batch, decode

logger = logging.getLogger(__name__)
T = TypeVar("T")

_KEPT_PAYLOAD_CHARS = 100_000
_RETRY_DELAYS = (0.1, 0.5, 1, 2)


def retry_outages(write: Callable[[], T]) -> T | None:
    """Ride out a short outage. After a long one, the manager sends again what is not stored."""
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


def store_batch(batch: Batch, shape: type[list[T]], insert: Callable[[int, list[T]], None]) -> None:
    """Call `insert(operator_id, records)`, in the transaction that marks the batch as stored."""
    try:
        _once(batch, lambda feed: insert(feed.manager.operator_id, decode(batch.payload, shape)))
    except Exception as error:
        if is_outage(error):
            raise
        if schema.compare() is not schema.Schema.CURRENT:
            raise OperationalError("The database is being migrated") from error
        # The fault is in the batch, so sending it again would only hold up the rest.
        reason = clip(f"{type(error).__name__}: {error}")
        _once(batch, lambda feed: _set_aside(feed, batch, reason))


@transaction.atomic
def _once(batch: Batch, write: Callable[[Feed], None]) -> None:
    feeds = Feed.objects.select_for_update(of=["self"]).select_related("manager").defer("snapshot")
    feed = feeds.filter(manager__identity=batch.identity).first()
    if feed is None:
        logger.warning(
            "Ignoring a batch from %s, which this database does not know", batch.identity
        )
        return
    if feed.has(batch.sequence):
        return
    write(feed)
    through = max(feed.stored_through, batch.settled)
    beyond = {*feed.stored_beyond, batch.sequence}
    while through + 1 in beyond:
        through += 1
    feed.stored_through, feed.stored_beyond = through, sorted(n for n in beyond if n > through)
    feed.save(update_fields=["stored_through", "stored_beyond", "records_set_aside"])


def _set_aside(feed: Feed, batch: Batch, reason: str) -> None:
    SetAsideBatch.objects.create(
        manager=feed.manager,
        sequence=batch.sequence,
        at=timezone.now(),
        records=batch.size,
        error=reason,
        payload=clip(batch.payload, _KEPT_PAYLOAD_CHARS),
    )
    feed.records_set_aside += batch.size
    logger.error("Set aside %d records from %s: %s", batch.size, batch.identity, reason)
