"""Answers a manager's canary in place of the dashboard."""

from pilothouse.reports.canaries import CanaryAnswer
from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually


def let_through(running, name, *, waiting):
    """Wait until that many objects ask to be counted. Then pause, and count only the named one."""

    def asked():
        states = running.thread.canaries().items()
        return next(((c, s.waiting) for c, s in states if len(s.waiting) == waiting), None)

    controller, keys = eventually(asked, timeout=60, what="objects that ask to be counted")
    running.thread.set_pauses([PauseScope(1, controller, is_canary=True)])
    answer = CanaryAnswer({key: key[1] == name for key in keys}, is_accepted=False)
    running.thread.answer_canaries({controller: answer})
    return controller


def resume(running, controller):
    running.thread.answer_canaries({controller: CanaryAnswer({}, is_accepted=True)})
    running.thread.set_pauses([])
