"""The abstract models of a table of records, and of its roll-ups."""

from collections.abc import Sequence

from django.db import models

NEWEST_FIRST = ["-started_at", "-id"]


def history_index(name: str, *fields: str, also: Sequence[str] = ()) -> models.Index:
    """Serves a filter on the fields, newest first. Ascending, so that inserts only append.

    A second filter on one of `also` is settled in the index, without reading each row.
    """
    return models.Index(fields=[*fields, "started_at", "id", *also], name=name)


class Record(models.Model):
    """What a reconcile and an admission have in common."""

    started_at = models.DateTimeField()
    duration_ms = models.FloatField()
    api_version = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()

    class Meta:
        abstract = True


class Rollup(models.Model):
    """A latency histogram over one span of time. Subclasses add an owner and outcome counts."""

    class Span(models.IntegerChoices):
        ALL_TIME = 0
        MINUTE = 60
        HOUR = 3600

    span = models.IntegerField(choices=Span)
    start = models.BigIntegerField()  # seconds since the epoch, so that SQL can group it anywhere
    total_ms = models.FloatField(default=0)
    max_ms = models.FloatField(default=0)
    # Each counts what took up to that many milliseconds, and longer than the one before.
    ms_1 = models.BigIntegerField(default=0)
    ms_2 = models.BigIntegerField(default=0)
    ms_5 = models.BigIntegerField(default=0)
    ms_10 = models.BigIntegerField(default=0)
    ms_25 = models.BigIntegerField(default=0)
    ms_50 = models.BigIntegerField(default=0)
    ms_100 = models.BigIntegerField(default=0)
    ms_250 = models.BigIntegerField(default=0)
    ms_500 = models.BigIntegerField(default=0)
    ms_1000 = models.BigIntegerField(default=0)
    ms_2500 = models.BigIntegerField(default=0)
    ms_5000 = models.BigIntegerField(default=0)
    ms_10000 = models.BigIntegerField(default=0)
    ms_30000 = models.BigIntegerField(default=0)
    ms_60000 = models.BigIntegerField(default=0)
    ms_300000 = models.BigIntegerField(default=0)
    ms_more = models.BigIntegerField(default=0)

    class Meta:
        abstract = True
