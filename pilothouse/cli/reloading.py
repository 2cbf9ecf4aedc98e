"""`run --reload` watches an operator's source files, and reloads the operator when they change."""

import importlib
import logging
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import watchfiles
from prometheus_client import GC_COLLECTOR, PLATFORM_COLLECTOR, PROCESS_COLLECTOR, REGISTRY

from pilothouse.cli.revision import source_files
from pilothouse.cli.startup import Operator, Sources, prepare_operator
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import SUFFIXES

logger = logging.getLogger("pilothouse")
logging.getLogger("watchfiles").setLevel(logging.WARNING)  # At INFO it logs every change.


class Reloader:
    def __init__(
        self, sources: Sources, cluster: ClusterConfig, restart: Callable[[Operator], None]
    ) -> None:
        self._options, self._files = sources.options, set(sources.files)
        self._cluster, self._restart = cluster, restart
        self._applied = [Path(path).resolve() for path in sources.options.apply]
        self._saved: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._is_broken = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the source files while this block runs.

        The files' folders are watched, because many editors save a file by replacing it.
        """
        stop, started = threading.Event(), threading.Event()
        folders = {p if p.is_dir() else p.parent for p in (*self._files, *self._applied)}

        def watch() -> None:
            for changes in watchfiles.watch(
                *folders,
                stop_event=stop,
                rust_timeout=100,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                started.set()
                for _, path in changes:
                    self._saved.put(Path(path))

        thread = threading.Thread(target=watch, name="reloader", daemon=True)
        thread.start()
        started.wait(10)
        try:
            yield
        finally:
            stop.set()
            thread.join(2)

    def poll(self) -> None:
        saved = {self._saved.get() for _ in range(self._saved.qsize())}
        if not (changed := sorted(filter(self._triggers_reload, saved))):
            return
        logger.info("Reloading, as %s changed", changed[0])
        self._is_broken = True
        self._unload_modules()
        modules = set(sys.modules)
        try:
            operator = prepare_operator(self._options, self._cluster)
        except StartupError as error:
            # Modules that were imported before the failure must be unloaded next time too.
            self._files |= source_files(self._options.operators, sys.modules.keys() - modules)
            logger.error("%s\nNothing was restarted. Waiting for the next save.", error)
            return
        self._files |= operator.sources.files if operator.sources else set()
        self._restart(operator)
        self._is_broken = False

    def _triggers_reload(self, path: Path) -> bool:
        is_applied = path.suffix in SUFFIXES and any(map(path.is_relative_to, self._applied))
        # After a failed load, the fix may be in a file that was never imported.
        return path in self._files or is_applied or (self._is_broken and path.suffix == ".py")

    def _unload_modules(self) -> None:
        folders = {file.parent for file in self._files}
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if file and name != "__main__" and Path(file).resolve().parent in folders:
                # Delete the bytecode. Python would reuse it if the source was saved again within
                # the same second and has the same size.
                if cached := vars(module).get("__cached__"):
                    Path(cached).unlink(missing_ok=True)
                del sys.modules[name]
        importlib.invalidate_caches()
        # Clear the global registries, since importing the modules fills them again.
        if kopf := sys.modules.get("kopf"):
            kopf.set_default_registry(type(kopf.get_default_registry())())
        for collector in list(REGISTRY._collector_to_names):
            if collector not in (GC_COLLECTOR, PLATFORM_COLLECTOR, PROCESS_COLLECTOR):
                REGISTRY.unregister(collector)
