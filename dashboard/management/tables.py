"""Formats tables, paragraphs and ages for a terminal, with control characters escaped."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone

from core_app.pages.formats import relative, relative_in_sentence


def printable(text: object) -> str:
    """Return the text as one line, with control characters escaped."""
    line = " ".join(str(text).split())
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Align the cells in columns, without cutting any."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def paragraph(text: str, margin: int = 0) -> str:
    """Indent the text, and wrap it if the output is a terminal. `margin` columns are left free."""
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(
        printable(text), max(width - 2 - margin, 1), break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(f"  {line}" for line in lines)


def ago(moment: str) -> str:
    return relative(_seconds_since(moment))


def ago_in_sentence(moment: str) -> str:
    return relative_in_sentence(_seconds_since(moment))


def _seconds_since(moment: str) -> float:
    return (timezone.now() - datetime.fromisoformat(moment)).total_seconds()
