"""Parses and compares label selectors and field selectors."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from pilothouse.kube.kind import Object

Labels: TypeAlias = str | Mapping[str, Any]

Fields: TypeAlias = str | Mapping[str, str]

_FIELD_TERM = re.compile(r"\s*([A-Za-z][\w.]*)\s*(!=|==?)\s*((?:\\[\\,=]|[^\\,=])*?)\s*(?:,|$)")
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_TERM = re.compile(
    r"(?P<absent>!)?\s*(?P<key>[^\s!=()]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>\S*)|\s+(?P<word>in|notin)\s*\((?P<values>.*)\))?"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.values:
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if not self.values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True, slots=True)
class Selector:
    """A label selector. An empty one matches every object."""

    requirements: frozenset[Requirement] = frozenset()

    @classmethod
    def parse(cls, labels: Labels | None) -> Self:
        """Parse `"a=b,c in (d,e)"`, `{"a": "b"}`, or a Kubernetes LabelSelector object."""
        if labels is None:
            return cls()
        if isinstance(labels, str):
            terms = re.split(r",(?![^(]*\))", labels) if labels.strip() else []
            return cls(frozenset(_parse_term(term.strip()) for term in terms))
        if not isinstance(labels, Mapping):
            raise TypeError(f"A label selector is a string or a dict, not {labels!r}")
        if not labels.keys() <= {"matchLabels", "matchExpressions"}:
            labels = {"matchLabels": labels}
        return cls(frozenset(_parse_object(labels)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def unmet(self, labels: Mapping[str, str]) -> list[str]:
        """Return the keys of the requirements that these labels do not meet."""
        return sorted({each.key for each in self.requirements if not each.matches(labels)})

    @property
    def has_exclusions(self) -> bool:
        """Whether removing a label can make an object match."""
        return any(requirement.matches({}) for requirement in self.requirements)

    def covers(self, other: "Selector") -> bool:
        """Return whether this selector is sure to match everything that `other` matches."""
        return self.requirements <= other.requirements

    def excludes(self, other: "Selector") -> bool:
        """Return whether no set of labels can match both selectors."""
        both = self.requirements | other.requirements
        for key in {requirement.key for requirement in both}:
            on_key = [requirement for requirement in both if requirement.key == key]
            values = {value for requirement in on_key for value in requirement.values}
            candidates = [{}, {key: "any other"}, *({key: value} for value in values)]
            if not any(all(each.matches(labels) for each in on_key) for labels in candidates):
                return True
        return False

    def as_object(self) -> Object:
        expressions = [
            {"key": key, "operator": operator, **({"values": list(values)} if values else {})}
            for key, operator, values in sorted(self.requirements)
        ]
        return {"matchExpressions": expressions} if expressions else {}

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, sorted(self.requirements)))


def field_selector(fields: Fields | None) -> str:
    """Normalize a field selector, given as `"status.phase!=Failed"` or as a dict of values."""
    if isinstance(fields, Mapping):
        if not all(isinstance(value, str) for value in fields.values()):
            raise TypeError(
                'The values of a field selector are text, as in {"spec.paused": "true"}'
            )
        escaped = {path: re.sub(r"[\\,=]", r"\\\g<0>", value) for path, value in fields.items()}
        return ",".join(f"{path}={value}" for path, value in sorted(escaped.items()))
    if not isinstance(fields, str | None) or _FIELD_TERM.sub("", fields or "").strip():
        raise ValueError(f"{fields!r} is not a field selector, such as status.phase=Running")
    terms = _FIELD_TERM.findall(fields or "")
    return ",".join(sorted(path + sign.replace("==", "=") + value for path, sign, value in terms))


def _parse_term(term: str) -> Requirement:
    match = _TERM.fullmatch(term)
    operator = match and (match["sign"] or match["word"])
    if not match or (match["absent"] and operator):
        raise ValueError(f"{term!r} is not a label selector term, such as a=b or a in (b,c)")
    if not operator:
        return _checked(match["key"], "DoesNotExist" if match["absent"] else "Exists", [])
    values = [match["value"]] if match["sign"] else match["values"].split(",")
    return _checked(match["key"], _OPERATORS[operator], [value.strip() for value in values])


def _parse_object(selector: Mapping[str, Any]) -> Iterator[Requirement]:
    exact = selector.get("matchLabels") or {}
    if not isinstance(exact, Mapping):
        raise ValueError("matchLabels must be a dict of labels")
    for key, value in exact.items():
        yield _checked(key, "In", [value])
    expressions = selector.get("matchExpressions") or []
    for item in expressions if isinstance(expressions, Iterable) else [expressions]:
        if not isinstance(item, Mapping):
            raise ValueError("matchExpressions must be a list of dicts: key, operator and values")
        key, values = item.get("key"), item.get("values") or []
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ValueError(f"The values for the label {key} must be a list")
        yield _checked(key, item.get("operator"), list(values))


def _checked(key: object, operator: object, values: list[Any]) -> Requirement:
    # Without this check, a comma in the text could add a term to the query.
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise ValueError(f"{key!r} is not a label key")
    if operator not in (("In", "NotIn") if values else ("Exists", "DoesNotExist")):
        raise ValueError(
            f"The selector on {key} needs In or NotIn with values, or else Exists or DoesNotExist"
        )
    if not all(isinstance(value, str) and _VALUE.fullmatch(value) for value in values):
        raise ValueError(
            f"A value for the label {key} is not text of up to 63 letters, digits, '-', '_' and '.'"
        )
    return Requirement(key, str(operator), tuple(sorted(set(values))))
