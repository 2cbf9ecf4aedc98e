"""Calls a function just before or just after an operator's code imports kopf."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextmanager
def before_import(act: Callable[[], None]) -> Iterator[None]:
    """Call `act` just before the block imports kopf, if it does."""

    class Finder:
        def find_spec(self, name: str, *rest: object) -> None:
            if name == "kopf":
                act()

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def after_import(act: Callable[[ModuleType], None]) -> Iterator[None]:
    """Call `act` with the kopf module, at once or as soon as the block has imported it."""

    class Finder:
        def find_spec(self, name: str, *rest: Any) -> ModuleSpec | None:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :] if name == "kopf" else []
            spec = next(filter(None, (each.find_spec(name, *rest) for each in later)), None)
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def exec_module(module: ModuleType) -> None:
                    execute(module)
                    act(module)

                vars(spec.loader)["exec_module"] = exec_module
            return spec

    if kopf := sys.modules.get("kopf"):
        act(kopf)
    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
