"""Streams history as CSV or JSON, holding one chunk of rows at a time."""

import codecs
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import orjson
from asgiref.sync import sync_to_async
from django.db.models import QuerySet

from core_app.paging import Row
from pilothouse.reports.text import without_controls

Chunk: TypeAlias = Sequence[Mapping[str, object]]

CHUNK_ROWS = 500
CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "json": "application/json"}

# A spreadsheet would run such text as a formula, or turn it into a number, a date or a boolean.
_NOT_TEXT = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]|[.\d][-\d\s.,:/%e+]*$|(true|false)$", re.I)  # noqa: RUF001


def chunks(rows: QuerySet[Row], ids: Sequence[int]) -> Iterator[list[Row]]:
    """Yield the rows with these ids, in that order, leaving out any that have been pruned.

    Each chunk is a query of its own, so that a slow download holds no transaction open.
    """
    for start in range(0, len(ids), CHUNK_ROWS):
        wanted = ids[start : start + CHUNK_ROWS]
        if found := rows.order_by().in_bulk(wanted):
            yield [found[pk] for pk in wanted if pk in found]


def as_json(source: Iterable[Chunk]) -> Iterator[bytes]:
    yield b"["
    for index, chunk in enumerate(source):
        yield (b",\n" if index else b"\n") + b",\n".join(map(orjson.dumps, chunk))
    yield b"\n]\n"


def as_csv(source: Iterable[Chunk], columns: Sequence[str]) -> Iterator[bytes]:
    # Without a byte order mark, Excel reads UTF-8 in the local code page.
    yield codecs.BOM_UTF8 + ",".join(columns).encode() + b"\r\n"
    for chunk in source:
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_cell(row[column]) for column in columns] for row in chunk)
        yield text.getvalue().encode()


async def asynchronously(parts: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the parts one by one. Under ASGI, Django would buffer all of a plain iterator."""
    while part := await sync_to_async(lambda: next(parts, b""))():
        yield part


def _cell(value: object) -> object:
    """Return a value as a CSV cell that neither a spreadsheet nor a terminal will interpret."""
    if isinstance(value, list | dict):
        return without_controls(orjson.dumps(value).decode())
    if not isinstance(value, str):
        return value
    # Someone may print the file in a terminal. A line break is safe inside a quoted cell.
    text = "\r\n".join(map(without_controls, value.split("\r\n")))
    return f"'{text}" if _NOT_TEXT.match(text) else text
