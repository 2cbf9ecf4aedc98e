import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.local.process import LogFile, Supervised
from pilothouse.testing import eventually
from tests.support.command import is_alive

pytestmark = pytest.mark.integration

PARENT = """
import pathlib, sys
from pilothouse.local.process import Supervised
child = Supervised("child", ["sh", "-c", "sleep 120 & wait"], log=pathlib.Path(sys.argv[1]))
child.start()
print(child.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def supervise(tmp_path):
    made = []

    def make(script):
        made.append(Supervised("child", ["sh", "-c", script], log=tmp_path / "child.log"))
        return made[-1]

    yield make
    for child in made:
        child.stop(grace=0)


def test_a_killed_child_is_restarted(supervise):
    child = supervise("exec sleep 120")
    child.start()
    first = child.pid
    os.kill(first, signal.SIGKILL)
    eventually(lambda: child.pid != first)
    assert is_alive(psutil.Process(child.pid))


def test_stop_ends_the_supervision_of_a_child_that_could_not_be_restarted(tmp_path):
    (folder := tmp_path / "gone").mkdir()
    child = Supervised("homeless", ["rmdir", folder], log=tmp_path / "child.log", cwd=folder)
    child.start()
    (supervisor,) = (each for each in threading.enumerate() if each.name == "homeless")
    eventually(lambda: "No such file" in child.log.tail())
    child.stop()
    assert not supervisor.is_alive()


def test_a_child_outlives_the_thread_that_started_it(supervise):
    child = supervise("trap 'echo asked to end; exit' TERM; echo ready; sleep 120 & wait")
    starter = threading.Thread(target=child.start)
    starter.start()
    starter.join()
    eventually(child.log.tail)
    child.stop()
    assert child.log.tail() == "ready\nasked to end"


def test_a_child_is_out_of_reach_of_the_terminals_ctrl_c(supervise):
    child = supervise("exec sleep 120")
    child.start()
    assert os.getpgid(child.pid) != os.getpgrp()


def test_stop_kills_a_child_that_ignores_sigterm_and_its_children(supervise):
    child = supervise("trap '' TERM; sleep 120 & echo $!; wait")
    child.start()
    family = [psutil.Process(child.pid), psutil.Process(int(eventually(child.log.tail)))]
    child.stop(grace=0.1)
    eventually(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize("frozen", ["nothing", "child", "group"])
def test_children_and_grandchildren_die_with_a_killed_parent(tmp_path, frozen):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT, tmp_path / "log"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        eventually(child.children)
        family = psutil.Process(parent.pid).children(recursive=True)
        if frozen == "child":
            child.suspend()
        elif frozen == "group":
            os.killpg(os.getpgid(child.pid), signal.SIGSTOP)
            # The kernel wakes an orphaned group only if it has stopped by then.
            eventually(lambda: all(each.status() == psutil.STATUS_STOPPED for each in family))
        parent.kill()
    eventually(lambda: not any(map(is_alive, family)))


def test_a_child_that_keeps_exiting_is_reported_with_its_last_words(supervise):
    child = supervise("echo no such option; exit 3")
    child.start()
    with pytest.raises(StartupError, match=r"(?s)child did not start.*no such option"):
        child.wait_until(lambda: False)


def test_a_missing_program_is_named(tmp_path):
    child = Supervised("child", [tmp_path / "absent"], log=tmp_path / "log")
    with pytest.raises(StartupError, match=r"Cannot start child.*absent"):
        child.start()


def test_a_log_stays_bounded_and_keeps_the_newest_lines(tmp_path):
    log = LogFile(tmp_path / "log", limit=1000)
    for number in range(1005):
        log.write(b"line %04d\n" % number)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 2000
    assert log.tail(1) == "line 1004"
