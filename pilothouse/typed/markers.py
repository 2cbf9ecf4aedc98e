"""What a field can say about its CRD, inside `Annotated`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Column:
    """Show the field in `kubectl get`, or if `wide`, only with `-o wide`.

    On a list of `Condition`, it shows the status of the condition with this name.
    """

    name: str
    wide: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Rule:
    """A CEL expression that must hold for the field. Only the API server checks it."""

    expression: str
    message: str = ""
