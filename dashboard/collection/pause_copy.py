"""A copy of the pauses in the data folder, so that losing the database ends none of them."""

import logging
from collections.abc import Sequence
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


class PauseCopy:
    def __init__(self, operator: str, file: Path) -> None:
        self._operator, self._file = operator, file
        self._copies: list[_Copy] = []
        try:
            self._copies = msgspec.json.decode(file.read_bytes(), type=list[_Copy])
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            logger.warning("Cannot read the copy of the pauses in %s: %s", file, error)

    def pauses(self) -> list[Pause]:
        """The pauses in force, after putting back any that the database has no trace of."""
        in_force = Pause.objects.active().filter(controller__operator__name=self._operator)
        rows = list(in_force.select_related("controller"))
        missing = set(self._copies) - set(map(_copy_of, rows))
        if restored := [each for each in missing if self._restore(each)]:
            logger.error(
                "The database has been emptied or replaced, and had lost the pauses of %s. "
                "They are restored, and still hold.",
                ", ".join(sorted({each.controller for each in restored})),
            )
            rows = list(in_force.select_related("controller"))
        self._keep(rows)
        return rows

    def _restore(self, copy: _Copy) -> bool:
        if copy.expires_at and copy.expires_at <= timezone.now():
            return False
        fields = msgspec.structs.asdict(copy)
        fields["controller"], _ = Controller.objects.get_or_create(
            {"name": copy.controller},
            operator=Operator.objects.get(name=self._operator),
            key=copy.controller,
        )
        return actions.restore(Pause(**fields))

    def _keep(self, rows: Sequence[Pause]) -> None:
        if (copies := list(map(_copy_of, rows))) != self._copies:
            self._copies = copies
            try:
                write_private(self._file, msgspec.json.encode(copies).decode())
            except OSError as error:
                logger.warning("Cannot keep a copy of the pauses in %s: %s", self._file, error)


def _copy_of(pause: Pause) -> _Copy:
    own = (getattr(pause, name) for name in _Copy.__struct_fields__[1:])
    return _Copy(pause.controller.name, *own)
