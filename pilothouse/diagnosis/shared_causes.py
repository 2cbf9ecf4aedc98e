"""Groups failures or slow runs by their cause, across controllers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from pilothouse.reports.grouping import group_by

T = TypeVar("T")


class Evidence(NamedTuple):
    """Two failures or slow runs have the same cause if they share a place or a signature."""

    place: str
    signature: str  # Empty if there is none. See `signature_of`.

    @property
    def traits(self) -> list[str]:
        return [f"place {self.place}", *([f"sign {self.signature}"] if self.signature else [])]


class SharedCauses:
    """Names each cause. A cause keeps its name while any of its places or signatures remains."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # The name of each trait's cause, oldest cause first.

    def group(self, found: Sequence[tuple[Evidence, T]]) -> dict[str, list[T]]:
        """Group the items by their cause's name. A new cause is named after one of its places."""
        traits = {(each.place, trait) for each, _ in found for trait in each.traits}
        current = {trait for _, trait in traits}
        earlier = {trait: name for trait, name in self._names.items() if trait in current}
        # Places stay in one group even if their errors start to differ, so that no finding splits.
        links = traits | {(place, f"cause {earlier[t]}") for place, t in traits if t in earlier}
        traits_at = group_by(traits, lambda each: each[0])
        names: dict[str, str] = {}
        for places in _linked_places(links):
            own = {trait for place in places for _, trait in traits_at[place]}
            name = next((name for trait, name in earlier.items() if trait in own), None)
            names |= dict.fromkeys(sorted(own), name or _unused(min(places), earlier.values()))
        self._names = earlier | names
        groups = group_by(found, lambda each: names[each[0].traits[0]])
        return {name: [item for _, item in members] for name, members in groups.items()}


def _unused(name: str, taken: Iterable[str]) -> str:
    """Return a variant of the name that is not taken.

    An older cause may still be named after this place, although the place has recovered from it.
    """
    names = set(taken)
    while name in names:
        name += " again"
    return name


def _linked_places(links: Iterable[tuple[str, str]]) -> list[set[str]]:
    """Return the sets of places that share something, directly or through other places."""
    sets: dict[str, set[str]] = {}
    first_with: dict[str, str] = {}
    for place, shared in links:
        own = sets.setdefault(place, {place})
        other = sets[first_with.setdefault(shared, place)]
        if own is not other:
            other |= own
            sets |= dict.fromkeys(own, other)
    return list({id(each): each for each in sets.values()}.values())
