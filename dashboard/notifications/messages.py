"""Defines a message for a receiver, and keeps text from being read as markup in it."""

import re
import unicodedata
from typing import Literal, NamedTuple

from pilothouse.reports.text import clip

# These are the names of Apprise's notification types.
Tone = Literal["failure", "warning", "success", "info"]

_ZERO_WIDTH_SPACE = "\u200b"
_ANGLE_BRACKETS = str.maketrans(
    "<>",
    "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
)
# Each of these matches the first character of some service's markup.
_MARKUP = re.compile(
    r"""
    @                          # a mention, such as @everyone
    | \](?=\s*\()              # the middle of a Markdown link, [text](url)
    | &(?=\#|\w+;)             # an HTML entity, such as &lt;
    | =(?=\?)                  # an encoded word in a mail header, which can hold a line break
    | (?<!\w):(?=[\w+-]+:)     # an emoji code, such as :fire:
    """,
    re.VERBOSE,
)


class Line(NamedTuple):
    text: str
    is_link: bool = False


class Message(NamedTuple):
    title: str
    lines: list[Line]
    tone: Tone
    # A pager opens an incident under this key, and closes it when the tone is "success".
    incident: str = ""


def plain(text: str, limit: int) -> str:
    """Return the text as one line in which no service finds a mention, a tag or a disguised link.

    Escaping is not enough, because a webhook may forward the text to a service with other rules.
    """
    words = " ".join(text.split())
    # This drops control characters, and those that reverse the direction of text.
    visible = "".join(each for each in words if unicodedata.category(each) not in ("Cc", "Cf"))
    broken = _MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", visible.translate(_ANGLE_BRACKETS))
    return clip(broken, limit)
