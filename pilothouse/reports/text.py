"""Helpers that bound the length of text, and make it safe for JSON, databases and terminals."""

import json
import re
from contextlib import suppress

from pilothouse.masking.masks import mask

MAX_MESSAGE_CHARS = 2_000
UNKNOWN_WRITER = "an unknown writer"

# Control characters other than a tab or a line feed, and those that turn text right to left.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def clip(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """Cut text to the limit, and escape NULs and lone surrogates, which databases refuse."""
    if len(text) > limit:
        note = f"… [cut from {len(text)} characters]"
        text = text[: limit - len(note)] + note
    if text.isascii() and "\0" not in text:
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def clip_middle(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """Like `clip`, but cut from the middle, because the end of a traceback matters most."""
    if len(text) > limit:
        note = f"\n… [cut from {len(text)} characters] …\n"
        head = (limit - len(note)) // 3
        text = text[:head] + note + text[head + len(note) - limit :]
    return clip(text, limit)


def without_controls(text: str) -> str:
    """Escape the control characters that a terminal would act on, in JSON's notation."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def summary(error: BaseException) -> str:
    """Return the error's type and message with Secrets masked, such as `KeyError: 'spec'`."""
    try:
        text = mask(_refusal_in(error) or str(error))
    except Exception:
        text = "(its text cannot be made)"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _refusal_in(error: BaseException) -> str:
    """Return the API server's message from an `ApiException` of the official client, or else "".

    That exception's own text begins with the HTTP headers, which differ on every attempt.
    """
    if isinstance(body := getattr(error, "body", None), str | bytes):
        with suppress(ValueError):
            match json.loads(body):
                case {"kind": "Status", "code": int(code), "message": str(message)}:
                    return f"({code}) {message}"
    return ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def plural_of(word: str) -> str:
    """Return a word's plural by the rule that Kubernetes uses for kinds."""
    if word.lower() == "endpoints":
        return word
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return f"{word}es"
    return f"{word[:-1]}ies" if re.search(r"[^aeiou]y$", word) else f"{word}s"
