"""`pilothouse history`."""

import json
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from itertools import islice
from typing import Any

from controllers_app.models import Reconcile
from controllers_app.pages import wording
from core_app.pages.formats import milliseconds
from dashboard.management import terminal
from dashboard.management.tables import table
from pilothouse.reports.text import object_key

_MOST = 10_000
_PAGE = 1000
_POLL = 1  # seconds
_RECONCILE_HEAD = (
    "TIME (UTC)",
    "OUTCOME",
    "CONTROLLER",
    "OBJECT",
    "TOOK",
    "WHY, AND WHAT CAME OF IT",
)
_ADMISSION_HEAD = "TIME (UTC)", "OUTCOME", "PATH", "OBJECT", "TOOK", "REQUEST"


class Command(terminal.ApiCommand):
    help = "Print the latest reconciles that match a search, oldest first."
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
        add("--admissions", action="store_true", help="admissions instead of reconciles")
        add("--limit", type=_limit, default=30, metavar="N", help="how many (default: %(default)s)")
        add(
            "-f",
            "--follow",
            action="store_true",
            help="go on with new ones; --json gives one a line",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        route = "admissions/" if options["admissions"] else "reconciles/"
        query, limit = " ".join(options["query"]), options["limit"]
        if cluster := terminal.known_cluster(self.api, options["cluster"]):
            query = f"cluster:{cluster} {query}"
        self._with_cluster = terminal.spans_clusters(self.api.rows("operators/"))
        mark = self.api.get(route, stored_after="now")["read_through"] if options["follow"] else 0
        latest = list(islice(self.api.rows(route, q=query, page_size=min(limit, _PAGE)), limit))
        if options["json"] and not options["follow"]:
            return self.write_json({"results": latest, "next": None})
        if not latest and not options["follow"]:
            return self.stdout.write("Nothing matches." if query else "Nothing is on record.")
        self._print(latest[::-1], options, with_head=True)
        for records in self._follow(route, query, mark, latest) if options["follow"] else ():
            self._print(records, options, with_head=False)
        return None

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
        head, row = (
            (_ADMISSION_HEAD, _admission)
            if options["admissions"]
            else (_RECONCILE_HEAD, _reconcile)
        )
        if options["json"]:
            lines = list(map(json.dumps, records))
        else:
            rows: list[tuple[str, ...]] = [head, *map(row, records)]
            if self._with_cluster:
                places = ["CLUSTER", *(each["cluster"] or "-" for each in records)]
                rows = [(*r[:2], place, *r[2:]) for r, place in zip(rows, places, strict=True)]
            lines = table(rows).splitlines()[not with_head :]
        for line in lines:
            self.stdout.write(line)
        self.stdout.flush()


def _limit(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST):
        raise ArgumentTypeError(f"give a number from 1 to {_MOST}; the API exports more")
    return int(text)


def _columns(record: Any, source: str, detail: str) -> tuple[str, ...]:
    key = object_key(record["namespace"], record["name"])
    at = record["started_at"][:19].replace("T", " ")
    return at, record["outcome"], source, key, milliseconds(record["duration_ms"]), detail


def _reconcile(record: Any) -> tuple[str, ...]:
    used = ("kind", "namespace", "name", "triggers", "triggers_omitted", "writes")
    run = Reconcile(**{name: record[name] for name in used})
    detail = wording.cause(run), wording.effect(run), record["error"][:200]
    return _columns(record, record["controller"], "; ".join(filter(None, detail)))


def _admission(record: Any) -> tuple[str, ...]:
    detail = f"{record['operation'].lower()} {record['kind']} by {record['user']}"
    return _columns(
        record, record["path"], "; ".join(filter(None, [detail, record["message"][:200]]))
    )
