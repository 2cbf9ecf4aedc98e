"""The time picker of the History pages. It only writes the search's `since:` and `until:` terms."""

from dataclasses import dataclass
from datetime import MAXYEAR, datetime, timedelta
from typing import NamedTuple

from core_app.pages.formats import exact
from core_app.search.query import Query, SearchError
from core_app.times import parse_duration, parse_moment

DEPLOY = "deploy"
_PRESETS = {
    "": "Any time",
    "15m": "Last 15 minutes",
    "1h": "Last hour",
    "6h": "Last 6 hours",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    DEPLOY: "Since the latest deploy",
}
_TIME_FIELDS = ("since", "until", "at", "-since", "-until", "-at")


class Preset(NamedTuple):
    label: str
    chosen: bool
    query: str


@dataclass(frozen=True)
class TimePicker:
    query: Query
    now: datetime
    has_deploys: bool

    @property
    def presets(self) -> list[Preset]:
        ranges = {since: with_range(self.query, since, "") for since in _PRESETS}
        return [
            Preset(_PRESETS[since], query == self.query, str(query))
            for since, query in ranges.items()
            if since != DEPLOY or self.has_deploys
        ]

    @property
    def label(self) -> str:
        """The search's range of time, in words."""
        if chosen := next((preset for preset in self.presets if preset.chosen), None):
            return chosen.label
        parts = [
            f"{name.replace('-', 'not ')} {self._in_words(name, values[0])}"
            for name in _TIME_FIELDS
            if (values := self.query.terms.get(name))
        ]
        words = ", ".join(parts)
        return words[0].upper() + words[1:]

    @property
    def since_input(self) -> str:
        return _as_input(self._moment("since"))

    @property
    def until_input(self) -> str:
        """The range's end, rounded up because the input holds only whole minutes."""
        until = self._moment("until")
        if until and until.year < MAXYEAR:
            until += timedelta(minutes=1, microseconds=-1)
        return _as_input(until)

    def check_order(self) -> None:
        since, until = self._moment("since"), self._moment("until")
        if since and until and until <= since:
            raise SearchError(
                f"The time range is empty: its end, {exact(until)}, "
                f"is not after its start, {exact(since)}."
            )

    def _moment(self, name: str) -> datetime | None:
        """Return a term's time, or None if the term is absent or is not a time.

        The value `deploy` gives None, because its time differs between operators.
        """
        try:
            return parse_moment(self.query.terms[name][0], self.now)
        except (KeyError, ValueError):
            return None

    def _in_words(self, name: str, value: str) -> str:
        if value.lower() == DEPLOY:
            return "the latest deploy"
        try:
            parse_duration(value)
        except ValueError:
            moment = None if name.endswith("at") else self._moment(name)
            return exact(moment).replace(":00 UTC", " UTC") if moment else value
        return f"{value} ago"


def with_range(query: Query, since: str, until: str) -> Query:
    """Return the search with this range in place of its own. An empty end is left open."""
    for name in _TIME_FIELDS:
        query = query.with_term(name)
    for name, value in (("since", since), ("until", until)):
        if value:
            query = query.with_term(name, value)
    return query


def from_input(value: str) -> str:
    """Turn the value of a `datetime-local` input, which has no time zone, into a time in UTC."""
    return value and f"{value}Z"


def _as_input(moment: datetime | None) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="minutes") if moment else ""
