"""Reads kopf's registry into handlers that a manager can describe."""

import functools
import inspect
import linecache
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pilothouse.handlers.admission import OPERATIONS
from pilothouse.handlers.signatures import handler_name
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import internals
from pilothouse.kopf.callbacks import as_given
from pilothouse.kopf.script import Script
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.kopf_filters import KopfFilter, Presence, Subject
from pilothouse.registry.kopf_handlers import ADMISSION, KopfHandler, KopfOperator
from pilothouse.registry.manager import Manager
from pilothouse.registry.registrations import Source
from pilothouse.reports.text import clip

_NAMED_BY = ("plural", "kind", "any_name", "singular", "shortcut", "category")


def register(manager: Manager, registry: Any = None) -> None:
    registry = registry or internals.get_default_registry()
    manager.registry.kopf = KopfOperator(registry, read_handlers(registry))


def register_file(manager: Manager, path: Path) -> None:
    """Run a file of handlers against the manager's own kopf registry, not the default one."""
    earlier = internals.get_default_registry()
    own = manager.registry.kopf.registry if manager.registry.kopf else internals.new_registry()
    internals.set_default_registry(own)
    script = Script()
    try:
        script.run(lambda: runpy.run_path(str(path.resolve())))
    finally:
        internals.set_default_registry(earlier)
    if script.call:
        raise StartupError(f"{path} starts kopf itself, so give the file that has its handlers.")
    register(manager, own)


def read_handlers(registry: Any) -> list[KopfHandler]:
    found = map(_read, internals.resource_handlers(registry))
    files: dict[str, int] = {}
    return sorted(
        found,
        key=lambda h: (files.setdefault(h.source.call["file"], len(files)), h.source.call["line"]),
    )


def admission_handlers(registry: Any) -> list[Any]:
    """Return kopf's own records of the `validate` and `mutate` handlers."""
    return [h for h in internals.resource_handlers(registry) if internals.type_of(h) in ADMISSION]


def source_of(function: Callable[..., object]) -> Source:
    """Return the file and line of the function's first decorator."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return _source_at(code.co_filename, code.co_firstlineno) if code else _source_at("unknown", 0)


# The source is needed for every call of a handler, so it is cached. The key is not the function,
# because a sub-handler is a new closure on each call, and the cache would keep its variables alive.
@functools.lru_cache(maxsize=1024)
def _source_at(file: str, line: int) -> Source:
    return Source(
        {"file": file, "line": line, "code": clip(linecache.getline(file, line).strip(), 300)}
    )


def _read(handler: Any) -> KopfHandler:
    selector = handler.selector
    names = (getattr(selector, attribute) for attribute in _NAMED_BY)
    name = next((each for each in names if isinstance(each, str)), "everything")
    if getattr(selector, "fn", None):
        name = handler_name(selector.fn).strip("<>")
    return KopfHandler(
        id=clip(handler.id, 200),
        type=internals.type_of(handler),
        function=handler.fn,
        original=handler,
        source=source_of(handler.fn),
        resource=KindPattern(name, selector.group, selector.version),
        is_specific=selector.is_specific,
        takes=selector.check,
        conditions=tuple(_filters_of(handler)),
        operations=tuple(getattr(handler, "operations", None) or OPERATIONS),
        subresource=getattr(handler, "subresource", None) or "",
        fails_open=bool(getattr(handler, "ignore_failures", False)),
    )


def _filters_of(handler: Any) -> Iterator[KopfFilter]:
    for key, wanted in (handler.labels or {}).items():
        yield _filter("label", key, wanted)
    for key, wanted in (handler.annotations or {}).items():
        yield _filter("annotation", key, wanted)
    if field := ".".join(handler.field or ()):
        old, new = getattr(handler, "old", None), getattr(handler, "new", None)
        if handler.value is not None or (old is None and new is None):
            yield _filter("field", field, handler.value)
        if old is not None:
            yield _filter("old", field, old)
        if new is not None:
            yield _filter("new", field, new)
    if handler.when:
        yield _filter("when", "", handler.when)


def _filter(subject: Subject, key: str, wanted: object) -> KopfFilter:
    if wanted is internals.PRESENT:
        wanted = Presence.PRESENT
    elif wanted is internals.ABSENT:
        wanted = Presence.ABSENT
    return KopfFilter(subject, key, as_given(wanted))
