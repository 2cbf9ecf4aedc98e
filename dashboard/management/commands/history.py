"""`pilothouse history` searches and follows reconciles, admissions and observed changes."""

import json
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.core.management import CommandError

from dashboard.management import terminal
from dashboard.management.record_types import (
    ADMISSIONS,
    CHANGES,
    RECONCILES,
    RECORD_TYPES,
    RecordType,
)
from dashboard.management.tables import printable, table

_MOST = 10_000
_PAGE = 1000
_POLL = 1  # In seconds.


class Command(terminal.ApiCommand):
    help = "Print the latest reconciles, admissions or changes that match a search, oldest first."
    prints_json = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "query",
            nargs="*",
            metavar="QUERY",
            help="as on the History page; after -- if it starts with -",
        )
        terminal.add_cluster_argument(parser)
        instead = parser.add_mutually_exclusive_group().add_argument
        instead("--admissions", action="store_true", help="admissions instead of reconciles")
        instead("--changes", action="store_true", help="observed changes instead of reconciles")
        add("--limit", type=_limit, default=30, metavar="N", help="how many (default: %(default)s)")
        add(
            "-f",
            "--follow",
            action="store_true",
            help="go on with new ones; --json gives one a line",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        route = _chosen_type(options).route
        query, limit = " ".join(options["query"]), options["limit"]
        if cluster := terminal.known_cluster(self.api, options["cluster"]):
            query = f"cluster:{cluster} {query}"
        self._with_cluster = terminal.spans_clusters(self.api.rows("operators/"))
        mark = self.api.get(route, stored_after="now")["read_through"] if options["follow"] else 0
        if query and (notice := self.api.get(route, q=query, page_size=1).get("notice")):
            self.stderr.write(printable(notice))
        latest = list(islice(self.api.rows(route, q=query, page_size=min(limit, _PAGE)), limit))
        if options["json"] and not options["follow"]:
            return self.write_json({"results": latest, "next": None})
        if not latest and not options["follow"]:
            return self.stdout.write(self._explain_absence(_chosen_type(options), query))
        self._print(latest[::-1], options, with_head=True)
        for records in self._follow(route, query, mark, latest) if options["follow"] else ():
            self._print(records, options, with_head=False)
        return None

    def _explain_absence(self, chosen: RecordType, query: str) -> str:
        """Say that nothing was found, and name the other types of record that have a match."""
        others = [each for each in RECORD_TYPES if each != chosen and self._has_match(each, query)]
        if not others:
            return "Nothing matches." if query else "Nothing is on record."
        verb, how = ("match", " with the same search") if query else ("are on record", "")
        hints = (f"Some {each.plural} {verb}: run `{each.command}`{how}." for each in others)
        return "\n".join([f"No {chosen.plural} {verb}.", *hints])

    def _has_match(self, record_type: RecordType, query: str) -> bool:
        try:
            return bool(self.api.get(record_type.route, q=query, page_size=1)["results"])
        except CommandError:  # For example, the search has a field that this type lacks.
            return False

    def _follow(self, route: str, query: str, mark: int, shown: list[Any]) -> Iterator[list[Any]]:
        """Yield the records stored after `mark`, except those already shown."""
        seen = {each["id"] for each in shown}
        while True:
            page = self.api.get(route, q=query, stored_after=str(mark), page_size=_PAGE)
            yield [each for each in page["results"] if each["id"] not in seen]
            if page["read_through"] == mark:
                time.sleep(_POLL)
            mark = page["read_through"]

    def _print(self, records: list[Any], options: dict[str, Any], *, with_head: bool) -> None:
        chosen = _chosen_type(options)
        if options["json"]:
            lines = list(map(json.dumps, records))
        else:
            rows: list[tuple[str, ...]] = [chosen.head, *map(chosen.row, records)]
            if self._with_cluster:
                places = ["CLUSTER", *(each["cluster"] or "-" for each in records)]
                rows = [(*r[:2], place, *r[2:]) for r, place in zip(rows, places, strict=True)]
            lines = table(rows).splitlines()[not with_head :]
        for line in lines:
            self.stdout.write(line)
        self.stdout.flush()


def _chosen_type(options: dict[str, Any]) -> RecordType:
    if options["admissions"]:
        return ADMISSIONS
    return CHANGES if options["changes"] else RECONCILES


def _limit(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST):
        raise ArgumentTypeError(f"give a number from 1 to {_MOST}; the API exports more")
    return int(text)
