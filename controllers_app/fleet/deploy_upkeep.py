"""Periodic work on `Start` rows, which stores what would be slow or impossible to compute later."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from controllers_app.fleet.deploy_writes import starts_that_matter, written_by
from controllers_app.fleet.deploys import LATE_RECORDS
from controllers_app.ingest.starts import start_has_gap
from controllers_app.models import Deploy, Start


def settle_starts(now: datetime) -> Iterator[int]:
    """Record whether each recent start has a gap in history, and store its deploy's summary."""
    for start in starts_that_matter().filter(is_settled=False):
        deploys = Deploy.objects.filter(operator=start.operator_id, at__lte=start.at)
        deploy = deploys.defer("registry").first()
        if deploy and (summary := written_by(deploy).summary) != deploy.summary:
            Deploy.objects.filter(pk=deploy.pk).update(summary=summary)
        # If more changes have been stored meanwhile, the next round must look again.
        yield Start.objects.filter(pk=start.pk, change_count=start.change_count).update(
            has_gap=start_has_gap(start, now), is_settled=start.followed_until + LATE_RECORDS < now
        )


def unused_starts(before: datetime) -> QuerySet[Start]:
    """Return the old starts that no deploy shows, so that they can be pruned.

    An operator's latest start is kept, because the next start needs its health counts.
    """
    later = Start.objects.filter(operator=OuterRef("operator"), at__gt=OuterRef("at"))
    deploys = Deploy.objects.filter(operator=OuterRef("operator"), at__lte=OuterRef("at"))
    is_shown = Q(Exists(deploys), pk__in=starts_that_matter().values("pk"))
    return Start.objects.filter(Exists(later), at__lt=before).exclude(is_shown)
