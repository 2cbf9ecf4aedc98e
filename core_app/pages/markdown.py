"""Builds the Markdown that people copy into a chat or a ticket.

Every function treats a plain `str` as a user's text, which cannot add formatting, make a link or
mention anyone. Only a `Markdown`, which these functions return, is passed on unchanged:

    document(
        heading("Run of", code(key), "failed"),
        facts({"Controller": code(name), "Started": exact(started_at)}),
        block(error),
        link("Open in Pilothouse", request.build_absolute_uri(path)),
    )
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from urllib.parse import quote

# A word is plain if it has only letters, digits and the punctuation of a sentence. A dot or a colon
# may be inside it only between digits, because chats turn `example.com` into a link and `:smile:`
# into an emoji.
_PLAIN_WORD = re.compile(
    r"""[("“']* [^\W_] (?: [^\W_] | [-/',] | (?<=\d)[.:](?=\d) )* [%)"”'.,:;?!…]*""", re.VERBOSE
)
_LIST_NUMBER = re.compile(r"\d+[.)]")
_CODE_OR_WORD = re.compile(r"(?<!\S)([(]?)`([^`]+)`([).,:;]*)(?!\S)|\S+")


class Markdown(str):
    """Text that is already Markdown. Joining or formatting it by hand gives a plain `str` again."""

    __slots__ = ()


def text(*parts: str) -> Markdown:
    """Join the parts with spaces, on one line.

    A word that Markdown or a chat could interpret is formatted as code. Escaping it with a
    backslash would not stop a mention or a bare link, and many chats would show the backslash. Text
    between backticks stays code.
    """
    written = (part if isinstance(part, Markdown) else _words(part) for part in parts)
    return Markdown(" ".join(filter(None, written)))


def code(value: str) -> Markdown:
    """Return a code span on one line, or nothing if the value is blank."""
    if not (line := _one_line(value)):
        return Markdown()
    ticks = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    padding = " " if "`" in line else ""
    return Markdown(f"{ticks}{padding}{line}{padding}{ticks}")


def block(value: str, language: str = "") -> Markdown:
    """Return a fenced code block, or nothing if the value is blank. Pass it only to `document`."""
    if not value.strip():
        return Markdown()
    lines = "\n".join(map(_printable, value.strip("\r\n").splitlines()))
    # Some chats end a block at any three backticks, however long its fence is.
    lines = re.sub("`{3,}", lambda ticks: "\N{ZERO WIDTH SPACE}".join(ticks[0]), lines)
    return Markdown(f"```{language}\n{lines}\n```")


def link(label: str, url: str) -> Markdown:
    """Return a link. The URL should be absolute, and must not be one that a user chose."""
    return Markdown(f"[{text(label)}]({quote(url, safe=':/?&=#%+,[]')})")


def bold(*parts: str) -> Markdown:
    line = text(*parts)
    return Markdown(f"**{line}**" if line else "")


def heading(*parts: str) -> Markdown:
    return Markdown(f"### {text(*parts)}")


def bullets(items: Iterable[str]) -> Markdown:
    return Markdown("\n".join(f"- {line}" for line in map(text, items) if line))


def facts(values: Mapping[str, str | None]) -> Markdown:
    """Return a list of "name: value" items, without those that have no value."""
    return bullets(text(f"{name}:", value) for name, value in values.items() if value)


def section(title: str, *blocks: str) -> Markdown:
    """Return the blocks under a bold title, or nothing if they are all empty."""
    body = document(*blocks)
    return document(bold(title), body) if body else body


def document(*blocks: str) -> Markdown:
    """Join paragraphs, lists and code blocks with blank lines. Empty ones are left out."""
    return Markdown("\n\n".join(filter(None, map(text, blocks))))


def _words(value: str) -> str:
    def write(match: re.Match[str]) -> str:
        if match[2]:
            return f"{match[1]}{code(match[2])}{match[3]}"
        word = match[0]
        starts_a_list = match.start() == 0 and _LIST_NUMBER.fullmatch(word)
        if _PLAIN_WORD.fullmatch(word) and not starts_a_list:
            return word
        inner = word if starts_a_list else word.rstrip(".,;") or word
        return code(inner) + word[len(inner) :]

    return _CODE_OR_WORD.sub(write, _one_line(value))


def _one_line(value: str) -> str:
    return _printable(" ".join(value.split()))


def _printable(line: str) -> str:
    """Replace control characters, which could hide or reorder the text around them."""
    return "".join(
        "\N{REPLACEMENT CHARACTER}"
        if character != "\t" and unicodedata.category(character) in ("Cc", "Cf", "Cs")
        else character
        for character in line
    )
