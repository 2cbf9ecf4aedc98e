"""`history-gap`: the one finding that is made from the database, and not by a manager."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.db.models import Max, Min, Sum

from controllers_app.models import Feed, Operator, SetAsideBatch
from pilothouse.reports import findings as wire
from pilothouse.reports.findings import finding

OPEN_FOR = timedelta(hours=1)  # after the last loss


def history_gaps(operator: Operator, now: datetime) -> Iterator[wire.Finding]:
    """Findings for the records that any of the operator's managers has lost, stopped ones too."""
    lately = now - OPEN_FOR
    dropped = operator.managers.filter(last_dropped_at__gt=lately).aggregate(
        records=Sum("records_dropped"), first=Min("first_dropped_at"), last=Max("last_dropped_at")
    )
    if dropped["records"]:
        yield _gap(
            "dropped",
            "The manager's buffer filled, or it stopped before it could empty it. Check Redis, the "
            "Celery workers and the database. If all were up, add workers.",
            **dropped,
        )

    batches = SetAsideBatch.objects.filter(manager__operator=operator)
    if managers := set(batches.filter(at__gt=lately).values_list("manager", flat=True)):
        # Only the newest batches are kept, so the feeds have the count.
        yield _gap(
            "set aside",
            "The Celery worker's log says why storing failed. Check that the managers and the "
            "workers run the same version of Pilothouse.",
            **Feed.objects.filter(manager__in=managers).aggregate(records=Sum("records_set_aside")),
            **batches.filter(manager__in=managers).aggregate(first=Min("at"), last=Max("at")),
        )


def _gap(fate: str, fix: str, records: int, first: datetime, last: datetime) -> wire.Finding:
    start, end = (f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" for at in (first, last))
    when = f"at {start}" if start == end else f"from {start} to {end}"
    lost = "1 record was" if records == 1 else f"{records:,} records were"
    return finding(
        "history-gap",
        "warning",
        [fate],
        message=f"{lost} {fate} {when}, so history and counts have a gap. The operator's own "
        "work was not affected.",
        fix=fix,
        since=first.timestamp(),
    )
