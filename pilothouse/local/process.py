"""Child processes that never outlive this one, and are restarted if they die."""

import logging
import os
import signal
import site
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from pilothouse.inputs.errors import StartupError

logger = logging.getLogger(__name__)

LOG_BYTES = 5_000_000
START_TIMEOUT = 120
EXITS_ALLOWED = 3  # `wait_until` gives up after this many exits.
FIRST_DELAY = 0.1
LONGEST_DELAY = 10.0
STEADY_AFTER = 10.0  # A child that has run for this many seconds resets the restart backoff.

_GUARD = "trap '' HUP INT TERM; read -r _; kill -s KILL 0"


def python_module(module: str, *arguments: str | Path) -> tuple[list[str | Path], dict[str, str]]:
    """Return the command and environment that run one of Pilothouse's modules.

    The working folder is left off `sys.path`, so that a user's own `redis.py` is not imported.
    """
    root = str(Path(__file__).parents[2])
    env = dict(os.environ)
    if root not in site.getsitepackages():
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [root, env.get("PYTHONPATH")]))
    return [sys.executable, "-P", "-m", module, *arguments], env


class Child:
    """A child process that is killed when this process ends, even by SIGKILL.

    The child shares a process group with a guard. The guard is a shell that reads a pipe from this
    process, and kills the group when the pipe closes. Unlike PR_SET_PDEATHSIG, this is portable,
    reaches grandchildren, and is not tied to the spawning thread. The separate group also keeps a
    terminal's Ctrl-C from the child, so this process controls the order of shutdown.
    """

    def __init__(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stderr: int | None = subprocess.STDOUT,
    ) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0
        )
        try:
            self.process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                process_group=self._guard.pid,
            )
        except BaseException:
            self._guard.communicate()
            raise
        assert self.process.stdout is not None
        self.output = self.process.stdout

    def kill(self) -> None:
        """Kill the child and every process that it started."""
        if self._guard.returncode is None:
            # The guard has not been reaped, so no other process group can have taken its id.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self.process.wait()


class LogFile:
    """A child's log file. At `limit` bytes it is rotated to `<name>.1`."""

    def __init__(self, path: Path, limit: int = LOG_BYTES) -> None:
        self.path = path
        self._limit = limit

    def write(self, line: bytes) -> None:
        # Ignore errors such as a full disk. If this raised, the child would block on its pipe.
        with suppress(OSError):
            with self.path.open("ab") as file:
                file.write(line)
                full = file.tell() >= self._limit
            if full:
                self.path.replace(f"{self.path}.1")

    def tail(self, lines: int = 8) -> str:
        try:
            return "\n".join(self.path.read_text(errors="replace").splitlines()[-lines:])
        except OSError:
            return ""


class Supervised:
    """Runs a program from `start` until `stop`, and restarts it whenever it exits."""

    def __init__(
        self,
        name: str,
        argv: Sequence[str | Path],
        *,
        log: Path,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        prepare: Callable[[], None] | None = None,
        echo: Callable[[bytes], None] | None = None,
    ) -> None:
        """`prepare` is called before each start. `echo` also gets each line of output."""
        self.name = name
        self.log = LogFile(log)
        self._new_child = partial(Child, argv, cwd=cwd, env=env)
        self._prepare = prepare
        self._echo = echo
        self._child: Child | None = None
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._spawning = threading.Lock()
        self._exits = 0

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child else None

    def start(self) -> None:
        """Start the program. If it has been started already, do nothing."""
        if self._thread:
            return
        self._stopping.clear()
        self._exits = 0
        try:
            self._child = self._spawn()
        except OSError as error:
            raise StartupError(f"Cannot start {self.name}: {error}") from None
        self._thread = threading.Thread(target=self._supervise, name=self.name, daemon=True)
        self._thread.start()

    def wait_until(self, ready: Callable[[], bool], *, needs: "Supervised | None" = None) -> None:
        """Wait until `ready()` is true, or raise StartupError.

        It gives up early if this program, or the one that it `needs`, keeps exiting.
        """
        deadline = time.monotonic() + START_TIMEOUT
        while not ready():
            culprit = needs if needs and needs._exits >= EXITS_ALLOWED else self
            if culprit._exits >= EXITS_ALLOWED or time.monotonic() > deadline:
                log = culprit.log
                raise StartupError(
                    f"{culprit.name} did not start. The end of {log.path}:\n{log.tail()}"
                )
            time.sleep(0.05)

    def stop(self, grace: float = 5) -> None:
        """Ask the program to end, and kill it after `grace` seconds."""
        with self._spawning:
            self._stopping.set()
        if self._child and self._thread:
            process = self._child.process
            process.terminate()
            process.send_signal(signal.SIGCONT)
            self._thread.join(grace)
            process.kill()
        if self._thread:
            self._thread.join()
        self._child = self._thread = None

    def _spawn(self) -> Child:
        if self._prepare:
            self._prepare()
        return self._new_child()

    def _supervise(self) -> None:
        delay = FIRST_DELAY
        while True:
            started = time.monotonic()
            ending = self._wait_for_exit()
            if self._stopping.is_set():
                return
            self._exits += 1
            if time.monotonic() - started > STEADY_AFTER:
                delay = FIRST_DELAY
            logger.warning("%s %s; restarting it. Its log is %s", self.name, ending, self.log.path)
            self._stopping.wait(delay)
            delay = min(delay * 2, LONGEST_DELAY)
            with self._spawning:
                if self._stopping.is_set():
                    return
                try:
                    self._child = self._spawn()
                except OSError as error:
                    self._child = None
                    self.log.write(f"{error}\n".encode())

    def _wait_for_exit(self) -> str:
        """Copy the child's output until the child exits, and return a phrase that says how."""
        if (child := self._child) is None:
            return "could not be started"
        copier = threading.Thread(target=self._copy_output, args=[child], daemon=True)
        copier.start()
        status = child.process.wait()
        child.kill()
        copier.join(1)
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def _copy_output(self, child: Child) -> None:
        with child.output:
            while line := child.output.readline(65536):
                self.log.write(line)
                if self._echo:
                    self._echo(line)


class Service(ABC):
    """A group of local programs, for use in a `with` block.

    To do other work while they start, call `launch`, `wait_ready` and `stop` instead.
    """

    @abstractmethod
    def launch(self) -> None:
        """Start the programs without waiting for them."""

    @abstractmethod
    def wait_ready(self) -> None:
        """Wait until the service answers requests, or raise StartupError."""

    @abstractmethod
    def stop(self) -> None:
        """Stop every program that was started."""

    def __enter__(self) -> Self:
        try:
            self.launch()
            self.wait_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
