"""Registers a controller for each entry of a watches file."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from pilothouse.ansible.installed import check_installed
from pilothouse.ansible.locations import Locations
from pilothouse.ansible.options import VERBOSITIES, AnsibleOptions, whole_number
from pilothouse.ansible.reconciler import AnsibleReconciler
from pilothouse.ansible.watches_file import WatchesEntry, read_watches
from pilothouse.handlers.watch import annotations_changed, any_of, generation_changed
from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import BadYaml
from pilothouse.kube.kind import Kind
from pilothouse.registry.manager import Manager
from pilothouse.registry.registrations import ControllerRegistration, Source
from pilothouse.reports.text import clip

_LONGEST_NAME = 63
_WORKERS = range(1, 10**9)


def load_setup(path: Path, options: AnsibleOptions) -> Callable[[Manager], None]:
    locations = Locations.around(path, options)
    try:
        entries = read_watches(path, locations)
    except BadYaml as error:
        raise StartupError(str(error)) from None
    check_installed(path, locations)

    def setup(manager: Manager) -> None:
        controllers = manager.registry.controllers
        kinds = [*(each.kind for each in controllers), *(entry.kind for entry in entries)]
        first_sources: dict[Kind, Source] = {}
        for entry in entries:
            kind, source = entry.kind, _source(path, entry)
            verbosity = _override("ANSIBLE_VERBOSITY", kind, VERBOSITIES)
            period = entry.reconcile_period or options.reconcile_period
            controllers.append(
                ControllerRegistration(
                    name=_name(kind, kinds),
                    reconcile=AnsibleReconciler(
                        entry, locations, options.verbosity if verbosity is None else verbosity
                    ),
                    kind=kind,
                    owns=(),
                    watches=(),
                    when=any_of(generation_changed, annotations_changed)
                    if entry.watch_annotations_changes
                    else generation_changed,
                    selector=entry.selector,
                    workers=_workers(kind, options),
                    timeout=None,  # Some roles wait for hours.
                    period=period if period > 0 else None,
                    source=source,
                    repeats=first_sources.get(kind),
                    runs_ansible=True,
                )
            )
            first_sources.setdefault(kind, source)

    return setup


def _source(path: Path, entry: WatchesEntry) -> Source:
    """Return the entry's file and line, and a summary. Its `vars` may be secret, so are omitted."""
    kind, content = entry.kind, entry.content
    runs = f"role: {content.role}" if content.role else f"playbook: {content.path.name}"
    code = f"- {{group: {kind.group}, version: {kind.version}, kind: {kind.kind}, {runs}}}"
    return Source({"file": str(path.resolve()), "line": entry.line, "code": clip(code, 300)})


def _name(kind: Kind, others: Sequence[Kind]) -> str:
    """Name the controller as the Operator SDK does. Add the group if two kinds would clash."""
    word = kind.kind.lower()
    shared = any(o != kind and (o.kind.lower(), o.version) == (word, kind.version) for o in others)
    group = f"-{kind.group}" if shared and kind.group else ""
    name = f"{word}{group}-{kind.version}-controller"
    if len(name) > _LONGEST_NAME:
        return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name


def _workers(kind: Kind, options: AnsibleOptions) -> int:
    is_set = _variable("MAX_CONCURRENT_RECONCILES", kind) in os.environ
    override = _override("MAX_CONCURRENT_RECONCILES" if is_set else "WORKER", kind, _WORKERS)
    return override or options.max_concurrent_reconciles or _cpu_count()


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _variable(prefix: str, kind: Kind) -> str:
    return f"{prefix}_{kind.kind}_{kind.group}".upper().replace(".", "_")


def _override(prefix: str, kind: Kind, allowed: range) -> int | None:
    name = _variable(prefix, kind)
    return whole_number(name, os.environ.get(name), allowed)
