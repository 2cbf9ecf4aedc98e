"""Reads kopf's registry into handlers that a manager can describe."""

import functools
import inspect
import linecache
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pilothouse.handlers.admission import OPERATIONS
from pilothouse.handlers.signatures import handler_name
from pilothouse.kopf import internals, self_start
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.kopf_handlers import KopfHandler, KopfOperator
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
    try:
        with self_start.refusing():
            runpy.run_path(str(path.resolve()))
    finally:
        internals.set_default_registry(earlier)
    register(manager, own)


def read_handlers(registry: Any) -> list[KopfHandler]:
    found = map(_read, internals.resource_handlers(registry))
    files: dict[str, int] = {}
    return sorted(
        found,
        key=lambda h: (files.setdefault(h.source.call["file"], len(files)), h.source.call["line"]),
    )


def source_of(function: Callable[..., object]) -> Source:
    """Return the file and line of the function's first decorator."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    file, line = (code.co_filename, code.co_firstlineno) if code else ("unknown", 0)
    return Source(
        {"file": file, "line": line, "code": clip(linecache.getline(file, line).strip(), 300)}
    )


def _read(handler: Any) -> KopfHandler:
    selector = handler.selector
    names = (getattr(selector, attribute) for attribute in _NAMED_BY)
    name = next((each for each in names if isinstance(each, str)), "everything")
    if getattr(selector, "fn", None):
        name = handler_name(selector.fn).strip("<>")
    field = ".".join(handler.field or ())
    wanted = {
        **{f"label {key}": value for key, value in (handler.labels or {}).items()},
        **{f"annotation {key}": value for key, value in (handler.annotations or {}).items()},
        **({f"field {field}": handler.value} if field else {}),
    }
    filters = [*wanted, *([f"when {handler_name(handler.when)}"] if handler.when else [])]
    wanted |= {side: getattr(handler, side, None) for side in ("old", "new")}
    return KopfHandler(
        id=clip(handler.id, 200),
        type=internals.type_of(handler),
        function=handler.fn,
        source=source_of(handler.fn),
        resource=KindPattern(name, selector.group, selector.version),
        is_specific=selector.is_specific,
        takes=selector.check,
        filters=clip(", ".join(filters), 500),
        exact={k: repr(v) for k, v in wanted.items() if v is not None and not callable(v)},
        operations=tuple(getattr(handler, "operations", None) or OPERATIONS),
        subresource=getattr(handler, "subresource", None) or "",
        fails_open=bool(getattr(handler, "ignore_failures", False)),
    )
