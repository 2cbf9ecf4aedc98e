"""Limits every ORM query of a request to the operators that the request's user may see.

A table whose rows belong to operators extends `ScopedModel`. Its queries read the request's
`AccessScope` when they run, so a view is scoped without doing anything. Code that must see more
says so with `unrestricted()`. Workers, commands and raw SQL are never scoped.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, ClassVar, Self, TypeVar

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db import models
from django.db.models import F, Q

from core_app.permissions import READ

Row = TypeVar("Row", bound="ScopedModel")


@dataclass(frozen=True)
class OperatorSet:
    """A set of operator names. If `names` is None, it holds all operators, even future ones."""

    names: frozenset[str] | None

    @property
    def is_limited(self) -> bool:
        return self.names is not None

    def __bool__(self) -> bool:
        return self.names != frozenset()

    def __contains__(self, name: str) -> bool:
        return self.names is None or name in self.names

    def __and__(self, other: "OperatorSet") -> "OperatorSet":
        if self.names is None or other.names is None:
            return self if self.is_limited else other
        return OperatorSet(self.names & other.names)


ALL_OPERATORS = OperatorSet(None)
NO_OPERATORS = OperatorSet(frozenset())


@dataclass
class AccessScope:
    """The operators that one request may query."""

    # Returns the operators on which the request's user has a permission.
    operators_with: Callable[[str], OperatorSet]
    # The permission that the view needs. `guard.admit` sets it.
    permission: str = READ
    # Results that depend on what the user may see, kept until the request ends.
    cache: dict[str, Any] = field(default_factory=dict)

    @property
    def operators(self) -> OperatorSet:
        """The operators that the user may both see and use the view's permission on."""
        seen = self.operators_with(READ)
        return seen if self.permission == READ else seen & self.operators_with(self.permission)


_scope: ContextVar[AccessScope | None] = ContextVar("scope", default=None)


@contextmanager
def activate(scope: AccessScope | None) -> Iterator[None]:
    """Apply the scope to the queries that run inside the block."""
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def unrestricted() -> AbstractContextManager[None]:
    """Let the queries that run inside the block see every operator."""
    return activate(None)


def current_scope() -> AccessScope | None:
    return _scope.get()


def request_cache() -> dict[str, Any]:
    """Return the current request's cache. Outside a request, nothing is cached."""
    return scope.cache if (scope := current_scope()) else {}


def visible_operators() -> OperatorSet:
    """Return the operators that the current user may see."""
    return scope.operators_with(READ) if (scope := current_scope()) else ALL_OPERATORS


def allowed_operators() -> OperatorSet:
    """Return the operators that the request's queries are limited to.

    For a view that needs more than the permission to read, these may be fewer than the user sees.
    """
    return scope.operators if (scope := current_scope()) else ALL_OPERATORS


class _InScope(models.Func):
    """The condition that a row belongs to an allowed operator.

    It reads the scope when the SQL is compiled, so a queryset that is built at import time is
    scoped too.
    """

    output_field = models.BooleanField()

    def __init__(self, model: type["ScopedModel"]) -> None:
        self.model = model
        self.column, _, self.parent_lookup = model.OPERATOR_LOOKUP.partition("__")
        super().__init__(F(self.column))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        scope = current_scope()
        if scope is None or (allowed := scope.operators.names) is None:
            raise FullResultSet
        values = self._parent_ids(scope, allowed) if self.parent_lookup else sorted(allowed)
        if not values:
            raise EmptyResultSet
        column, params = compiler.compile(self.source_expressions[0])
        return f"{column} IN ({', '.join(['%s'] * len(values))})", (*params, *values)

    def _parent_ids(self, scope: AccessScope, allowed: frozenset[str]) -> list[Any]:
        """Return the ids of the allowed operators' parent rows, such as their controllers.

        With a list of ids, PostgreSQL can estimate how many rows match. With a subquery, it would
        plan the same query for a quiet operator as for a busy one.
        """
        parent: Any = self.model._meta.get_field(self.column).related_model
        key = f"ids of {parent._meta.label} for {sorted(allowed)}"
        if key not in scope.cache:
            rows = parent._base_manager.filter(Q((f"{self.parent_lookup}__in", allowed)))
            scope.cache[key] = list(rows.order_by().values_list("pk", flat=True))
        ids: list[Any] = scope.cache[key]
        return ids


class ScopedManager(models.Manager[Row]):
    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(_InScope(self.model))


class ScopedModel(models.Model):
    """A row that belongs to one operator. A custom manager must extend `ScopedManager`."""

    # The lookup that leads from this model to its operator's name.
    OPERATOR_LOOKUP: ClassVar[str] = "operator__name"

    objects: ClassVar[models.Manager[Self]] = ScopedManager()

    class Meta:
        abstract = True

    @property
    def operator_name(self) -> str:
        return str(reduce(getattr, self.OPERATOR_LOOKUP.split("__"), self))

    @property
    def cluster_label(self) -> str:
        """The name of the operator's cluster, or "" if the user sees only one cluster."""
        operator: Any = reduce(getattr, self.OPERATOR_LOOKUP.split("__")[:-1], self)
        return str(operator.shown_cluster)
