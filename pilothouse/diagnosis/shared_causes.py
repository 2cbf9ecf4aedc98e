"""Groups failures or slow runs by their cause, across controllers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from pilothouse.registry.repeats import group_by

T = TypeVar("T")


class Evidence(NamedTuple):
    """Two things have the same cause if they share their place or their signature."""

    place: str
    signature: str  # Empty if there is none. See `signature_of`.


class SharedCauses:
    """Gives each cause a name, which stays the same while any of its places is affected."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # The name of each place's cause, oldest cause first.

    def group(self, found: Sequence[tuple[Evidence, T]]) -> dict[str, list[T]]:
        """Return the items of each cause, by its name. The name is one of its places."""
        places = {evidence.place for evidence, _ in found}
        # Places stay together even if their errors come to differ, so that no finding splits.
        earlier = {place: name for place, name in self._names.items() if place in places}
        links = {(place, f"place {name}") for place, name in earlier.items()}
        links |= {(place, f"place {place}") for place in places}
        links |= {(each.place, f"sign {each.signature}") for each, _ in found if each.signature}
        names: dict[str, str] = {}
        for linked in _linked_places(links):
            name = next((name for place, name in earlier.items() if place in linked), min(linked))
            names |= dict.fromkeys(sorted(linked), name)
        self._names = earlier | names
        groups = group_by(found, lambda each: names[each[0].place])
        return {name: [item for _, item in members] for name, members in groups.items()}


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
