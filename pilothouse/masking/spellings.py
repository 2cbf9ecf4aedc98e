"""Lists the spellings of a value, which are the forms that it can take in an error or a log."""

import base64
import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

from cachetools import LRUCache, cached

_URL_PASSWORD = re.compile(
    # Passwords often have an unescaped "@" or "/". Digits before a "/" are taken to be a port.
    r"""://[^\s/:\[]{0,256}:([^\s/"]{1,1024}|(?!\d+/)[^\s@"]{1,1024})@"""
    r"""|[?&;](?i:password|passwd|pwd)=([^\s&;"']+)"""
)
_SHORTEST_DISTINCTIVE = 6
_LONGEST_COMMON_WORD = 11
_LONGEST_PASSWORD = 256  # A longer value is a key or a file, and is also masked line by line.
_LONGEST_ENCODED = 16_384
_CACHED_CHARACTERS = 8_000_000
_SETTING = re.compile(r"(?:- |export )?[\w.-]+ ?(?:=|: )(.*)")
_TOKEN = re.compile(r"""[^\s"'`=:;,&?@/\\<>(){}\[\]]{8,}""")
_DIGIT = re.compile(r"\d")
_NEEDS_ESCAPE = re.compile(r"""[^ -~]|["'\\<>&]""")
_ESCAPED_BY_GO = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})


def url_passwords(text: str) -> list[tuple[int, int]]:
    """Return the positions of URL passwords in the text, whether before a host or in a query."""
    return [match.span(1 if match[1] else 2) for match in _URL_PASSWORD.finditer(text)]


def is_distinctive(text: str) -> bool:
    """Whether the text is unlikely to occur by chance, unlike `true`, `5432` or `postgres`."""
    is_common = len(text) <= _LONGEST_COMMON_WORD and (text.isalpha() or text.isdecimal())
    return len(text) >= _SHORTEST_DISTINCTIVE and not is_common


@cached(
    LRUCache(_CACHED_CHARACTERS, getsizeof=lambda found: 1 + sum(map(len, found))),
    lock=threading.Lock(),
)
def spellings(value: str) -> frozenset[str]:
    """Return the value in its plain, escaped, URL-encoded and base64 forms.

    If the value is a URL or a configuration file, the forms of the passwords in it are included.
    Bytes that are not UTF-8 must have been decoded with the "surrogateescape" error handler.
    """
    if len(value) < 2:  # Masking every "0" or "1" would ruin the text, and hide nothing.
        return frozenset()
    found: set[str] = set()
    for each in {value, value.strip(), *_passwords_in(value)}:
        found.update(_encoded(each), escapes(each, 3 if len(each) <= _LONGEST_PASSWORD else 1))
    # An error may quote one line of a key, or one token of a file in any format.
    found.update(filter(is_distinctive, map(str.strip, value.splitlines())))
    found.update(filter(_DIGIT.search, _TOKEN.findall(value)))
    return frozenset(each for each in found if each.strip())


def distinctive_spellings(value: str) -> set[str]:
    return set(filter(is_distinctive, spellings(value)))


def _passwords_in(value: str) -> Iterator[str]:
    """Yield the parts of a value that may be passwords: those in URLs, and all settings."""
    for start, end in url_passwords(value):
        yield value[start:end]
        yield unquote(value[start:end])
    settings = [
        match[1].strip().strip("\"'")
        for line in value.splitlines()
        if (match := _SETTING.fullmatch(line.strip()))
    ]
    with suppress(ValueError, RecursionError):
        settings += _json_settings(json.loads(value))
    yield from (each for each in settings if len(each) >= _SHORTEST_DISTINCTIVE)


def _json_settings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _json_settings(child)
    # Docker's configuration holds "user:password" in base64.
    if isinstance(value, dict) and isinstance(login := value.get("auth"), str):
        with suppress(ValueError):
            yield base64.b64decode(login).decode().partition(":")[2]


def escapes(text: str, depth: int = 3) -> set[str]:
    """Return the text as it appears inside string literals that are nested up to `depth` deep.

    Such nesting happens when a client prints the bytes of a JSON document that quotes the text.
    """
    found = {text}
    for _ in range(depth):
        unsafe = filter(_NEEDS_ESCAPE.search, found)
        found |= {escaped for each in unsafe for escaped in _escaped_once(each)}
    return found


def _escaped_once(text: str) -> Iterator[str]:
    as_json = json.dumps(text, ensure_ascii=False)[1:-1]
    yield as_json
    yield as_json.translate(_ESCAPED_BY_GO)
    yield json.dumps(text)[1:-1]
    yield repr(text)[1:-1]
    yield repr(_as_bytes(text))[2:-1]
    # Python escapes a single quote only if the string has a double quote too.
    yield repr(f'"{text}')[2:-1]
    yield repr(_as_bytes(f'"{text}'))[3:-1]


def _encoded(text: str) -> Iterator[str]:
    raw = _as_bytes(text)
    yield raw.decode(errors="replace")
    if len(raw) > _LONGEST_ENCODED:
        yield base64.b64encode(raw).decode()
        return
    yield quote(raw)
    yield quote(raw, safe="")
    yield quote_plus(raw)
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside longer data, such as a Basic header, the value can start at any of three offsets,
        # and each gives a different base64 text.
        for offset, mixed in enumerate((0, 2, 3)):
            inner = encode(bytes(offset) + raw)[mixed : (offset + len(raw)) * 4 // 3].decode()
            if len(inner) >= 8:
                yield inner


def _as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")
