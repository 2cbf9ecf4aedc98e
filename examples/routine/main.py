"""Each Routine runs a Job again and again."""

from pilothouse import Manager, Owned

from .api import Routine
from .jobs import OURS, Job, by_state, reconcile
from .v2 import RoutineV2, to_v1, to_v2
from .webhooks import default, validate


def setup(manager: Manager) -> None:
    manager.add_index(Job, "state", by_state)
    manager.add_controller(
        "routine",
        reconcile,
        kind=Routine,
        owns=[Owned(Job, labels=OURS)],
        ready_condition=True,
        plannable=True,
    )
    manager.add_defaulter(Routine, default)
    manager.add_validator(Routine, validate)
    manager.add_conversion(RoutineV2, Routine, up=to_v1, down=to_v2)
