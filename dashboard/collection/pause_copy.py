"""A copy of the pauses in the data folder, so that losing the database ends none of them."""

import logging
from datetime import datetime
from pathlib import Path

import msgspec
from django.utils import timezone

from controllers_app import actions
from controllers_app.models import Controller, Operator, Pause
from pilothouse.local.files import write_private

logger = logging.getLogger(__name__)


class _Copy(msgspec.Struct, frozen=True):
    controller: str
    namespace: str
    name: str
    reason: str
    by: str
    created_at: datetime
    expires_at: datetime | None
    all_clusters: bool = True


class PauseCopy:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._copies: list[_Copy] = []
        try:
            self._copies = msgspec.json.decode(file.read_bytes(), type=list[_Copy])
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            logger.warning("Cannot read the copy of the pauses in %s: %s", file, error)

    def pauses(self, operator: Operator, reported: Operator) -> list[Pause]:
        """The pauses in force, after putting back any that the database has no trace of.

        They are those that reach the manager's row, or the cluster as it alone has reported it.
        """
        in_force = Pause.objects.active().of_operator(operator.name)
        rows = list(in_force.all())
        missing = set(self._copies) - {_copy_of(row, operator) for row in rows}
        if restored := [each for each in missing if self._restore(each, operator, reported)]:
            logger.error(
                "The database has been emptied or replaced, and had lost the pauses of %s. "
                "They are restored, and still hold.",
                ", ".join(sorted({each.controller for each in restored})),
            )
            rows = list(in_force.all())
        rows = [row for row in rows if row.reaches(operator) or row.reaches(reported)]
        self._keep([_copy_of(row, operator) for row in rows])
        return rows

    def _restore(self, copy: _Copy, operator: Operator, reported: Operator) -> bool:
        if copy.expires_at and copy.expires_at <= timezone.now():
            return False
        fields = msgspec.structs.asdict(copy)
        fields["controller"], _ = Controller.objects.get_or_create(
            {"name": copy.controller},
            operator=operator,
            key=copy.controller,
        )
        # With no uid, the manager's row is a guess that it may yet leave.
        fields["all_clusters"] = copy.all_clusters or not reported.cluster_uid
        return actions.restore(Pause(**fields))

    def _keep(self, copies: list[_Copy]) -> None:
        if copies != self._copies:
            self._copies = copies
            try:
                write_private(self._file, msgspec.json.encode(copies).decode())
            except OSError as error:
                logger.warning("Cannot keep a copy of the pauses in %s: %s", self._file, error)


def _copy_of(pause: Pause, operator: Operator) -> _Copy:
    """One that was set on another cluster would be restored on this one, so it is kept for all."""
    own = {name: getattr(pause, name) for name in _Copy.__struct_fields__[1:]}
    own["all_clusters"] |= pause.controller.operator_id != operator.pk
    return _Copy(pause.controller.name, **own)
