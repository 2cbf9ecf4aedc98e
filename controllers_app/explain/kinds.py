"""Lists the kinds that operators use, and finds a kind by any name that kubectl accepts."""

from dataclasses import dataclass, field
from difflib import get_close_matches

from django.db.models import Q

from controllers_app.fleet.managers import Managers
from controllers_app.models import Controller, Operator
from core_app.validation import ActionError
from pilothouse.kube.kind import Kind, likely_plural

_MAX_SUGGESTED = 20


@dataclass(frozen=True)
class KnownKind:
    """A kind in an API group. Two versions of the same kind compare equal."""

    api_version: str = field(compare=False)
    kind: str
    plural: str = field(default="", compare=False)
    aliases: tuple[str, ...] = field(default=(), compare=False)
    namespaced: bool | None = field(default=None, compare=False)  # None until discovery reports it.
    group: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "group", self.api_version.rpartition("/")[0])

    @property
    def names(self) -> set[str]:
        return {self.kind.lower(), self.plural, *self.aliases}

    @property
    def full_name(self) -> str:
        return f"{self.plural}.{self.group or self.api_version}"

    @property
    def condition(self) -> Q:
        """The filter for this kind, on any table that has `api_version` and `kind` columns."""
        if self.group:
            return Q(kind=self.kind, api_version__startswith=f"{self.group}/")
        return Q(kind=self.kind, api_version=self.api_version)

    def has_name(self, text: str) -> bool:
        """Match `widgets`, `widgets.example.com` or `widgets.v1.example.com`, ignoring case."""
        name, _, rest = text.lower().partition(".")
        version, _, group = rest.partition(".")
        is_versioned = group == self.group and version[:1] == "v" and version[1:2].isdigit()
        return name in self.names and (rest in ("", self.group) or is_versioned)


def known_kinds() -> list[KnownKind]:
    """Return the kinds that managers have discovered or that controllers have registered."""
    discovered = [
        KnownKind(k["api_version"], k["kind"], k["plural"], (*k["aliases"],), k["namespaced"])
        for kinds in Operator.objects.values_list("kinds", flat=True)
        for k in reversed(kinds)  # This prefers the version that was discovered last.
    ]
    registered = [
        KnownKind(api_version, kind, likely_plural(Kind(api_version, kind)))
        for controller in Controller.objects.listed()
        for api_version, kind in kinds_of(controller)
    ]
    return list(dict.fromkeys([*discovered, *registered]))


def kinds_of(controller: Controller) -> list[tuple[str, str]]:
    """Return the API version and kind of everything that the controller reconciles or watches."""
    watched = [(each["api_version"], each["kind"]) for each in controller.watches]
    return [(controller.api_version, controller.kind), *watched] if controller.kind else []


def find_kind(text: str, api_version: str = "") -> KnownKind:
    """Return the one kind with this name, or raise `ActionError` with suggestions."""
    kinds = known_kinds()
    group = api_version.rpartition("/")[0]
    named = [each for each in kinds if each.has_name(text)]
    matching = [each for each in named if not api_version or each.group == group]
    match _those_in_use(matching) if len(matching) > 1 else matching:
        case [kind]:
            return kind
        case []:
            where = f" in {api_version}" if api_version else ""
            problem = f"No operator here uses a kind called {text!r}{where}."
            raise ActionError("kind", f"{problem} {_suggestion(text, named, kinds)}")
        case several:
            options = ", ".join(sorted(each.full_name for each in several))
            raise ActionError("kind", f"{text!r} names several kinds. Say which: {options}.")


def _those_in_use(kinds: list[KnownKind]) -> list[KnownKind]:
    """Return those of the kinds that are being watched or observed, or all if none is."""
    in_use = {KnownKind(*each) for c in Controller.objects.current() for each in kinds_of(c)}
    in_use |= {KnownKind(each["api_version"], each["kind"]) for _, each in Managers().observed}
    return [each for each in kinds if each in in_use] or kinds


def _suggestion(text: str, in_other_groups: list[KnownKind], kinds: list[KnownKind]) -> str:
    by_name = {name: each for each in kinds for name in each.names}
    close = get_close_matches(text.lower().partition(".")[0], by_name, n=5)
    if similar := dict.fromkeys([*in_other_groups, *(by_name[name] for name in close)]):
        return f"Did you mean {' or '.join(f'{each.kind} ({each.full_name})' for each in similar)}?"
    known = sorted({each.kind for each in kinds})[:_MAX_SUGGESTED]
    return f"The known kinds are: {', '.join(known)}." if known else "No manager has reported yet."
