"""`Column` and `Rule`, which go inside a field's `Annotated` and become part of the CRD."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Column:
    """Shows a field as a column of `kubectl get`: `Annotated[int, Column("Replicas")]`.

    With `wide=True`, the column appears only with `-o wide`. On a list of `Condition`, the column
    shows the status of the condition whose type is `name`.
    """

    name: str
    wide: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Rule:
    """A CEL validation rule for a field: `Annotated[str, Rule("self == oldSelf")]`.

    The API server refuses a write that breaks the rule, with `message`. The class does not check
    it.
    """

    expression: str
    message: str = ""
