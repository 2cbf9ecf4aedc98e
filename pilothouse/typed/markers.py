"""The markers that go inside a field's `Annotated` and become part of the CRD."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Column:
    """Shows a field as a column of `kubectl get`: `Annotated[int, Column("Replicas")]`.

    With `wide=True`, the column appears only with `-o wide`. On a list of `Condition`, the column
    shows the status of the condition whose type is `name`.
    """

    name: str
    wide: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, init=False)
class ListMap:
    """Merges a list of models by key: `Annotated[list[Port], ListMap("name")]`.

    With server-side apply, each writer then owns only the entries that it sent. No two entries may
    have the same values for all the keys. A key is a field's name in Python or in the cluster.
    """

    keys: tuple[str, ...]

    def __init__(self, *keys: str) -> None:
        object.__setattr__(self, "keys", keys)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        # That module imports pydantic, which `import pilothouse` must not load.
        from pilothouse.typed.unique_keys import with_unique_keys

        return with_unique_keys(handler(source), self.keys)


@dataclass(frozen=True)
class Rule:
    """A CEL validation rule for a field: `Annotated[str, Rule("self == oldSelf")]`.

    The API server refuses a write that breaks the rule, with `message`. The class does not check
    it.
    """

    expression: str
    message: str = ""
