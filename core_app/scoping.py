"""Keeps every query of a request to the operators that its user may see.

A table that belongs to operators has a `ScopedManager`, whose queries read the scope when they are
run. So a view need do nothing to be scoped, and must ask for `unrestricted()` not to be. Outside a
request, as in a worker or a command, there is no limit. Raw SQL is never scoped.

A view may also be kept to one cluster, with `on_cluster`. That is a filter, and guards nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    """Some operators, by name. None is every one, now and to come."""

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

    def rows(self, model: type["ScopedModel"], cluster: str = "") -> Q:
        """The condition for these operators' rows. Given plain ids, the database uses an index."""
        if self.names is None and not cluster:
            return Q()
        column, owners = self.owners(model, cluster)
        return Q((f"{column}__in", list(owners)))

    def owners(
        self, model: type["ScopedModel"], cluster: str = ""
    ) -> tuple[str, "models.QuerySet[Any, Any] | list[str]"]:
        """The model's column that says whose a row is, and these operators' values for it."""
        column, _, rest = model.OPERATOR_LOOKUP.partition("__")
        names = sorted(self.names or ())
        if not rest:
            return column, names
        owner: Any = model._meta.get_field(column).related_model
        theirs = owner._base_manager.all()
        if self.is_limited:
            theirs = theirs.filter(Q((f"{rest}__in", names)))
        if cluster:
            theirs = theirs.filter(Q((f"{rest.removesuffix('name')}cluster__name", cluster)))
        return column, theirs.order_by().values_list("pk", flat=True)


ALL_OPERATORS = OperatorSet(None)
NO_OPERATORS = OperatorSet(frozenset())


@dataclass
class AccessScope:
    """One request's. The guard of an action sets `permission`, which narrows it."""

    operators_with: Callable[[str], OperatorSet]  # the operators on which its user has a permission
    permission: str = READ
    memo: dict[str, Any] = field(default_factory=dict)  # of what is read once for the request

    @property
    def operators(self) -> OperatorSet:
        seen = self.operators_with(READ)
        return seen if self.permission == READ else seen & self.operators_with(self.permission)


_scope: ContextVar[AccessScope | None] = ContextVar("scope", default=None)
_cluster: ContextVar[str] = ContextVar("cluster", default="")


@contextmanager
def activate(scope: AccessScope | None) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


@contextmanager
def on_cluster(name: str) -> Iterator[None]:
    """Queries that are run inside see only this cluster, or with an empty name every one."""
    token = _cluster.set(name)
    try:
        yield
    finally:
        _cluster.reset(token)


@contextmanager
def unrestricted() -> Iterator[None]:
    """Queries that are run inside see every operator, on every cluster."""
    with activate(None), on_cluster(""):
        yield


def cluster() -> str:
    return _cluster.get()


def is_narrowed() -> bool:
    """Whether queries leave any records out, for a grant or for a cluster."""
    return allowed_operators().is_limited or bool(cluster())


def current_scope() -> AccessScope | None:
    return _scope.get()


def visible_operators() -> OperatorSet:
    return scope.operators_with(READ) if (scope := current_scope()) else ALL_OPERATORS


def allowed_operators() -> OperatorSet:
    """What queries are kept to: all that is visible, or for an action perhaps less."""
    return scope.operators if (scope := current_scope()) else ALL_OPERATORS


class _InScope(models.Func):
    """Worked out as the SQL is written, so that a queryset made at import is scoped too."""

    output_field = models.BooleanField()

    def __init__(self, model: type["ScopedModel"]) -> None:
        super().__init__(F(model.OPERATOR_LOOKUP.partition("__")[0]))
        self.model = model

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        chosen = cluster() if self.model.ON_ONE_CLUSTER else ""
        if not ((reach := allowed_operators()).is_limited or chosen):
            raise FullResultSet
        if not reach:
            raise EmptyResultSet
        _, owners = reach.owners(self.model, chosen)
        if isinstance(owners, list):
            among, values = ", ".join(["%s"] * len(owners)), tuple(owners)
        else:
            among, values = owners.query.get_compiler(connection=connection).as_sql()
        column, own = compiler.compile(self.source_expressions[0])
        # Inside a CASE, it cannot tempt the database away from the index that it would have used.
        return f"CASE WHEN {column} IN ({among}) THEN TRUE ELSE FALSE END", (*own, *values)


class ScopedManager(models.Manager[Row]):
    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(_InScope(self.model))


class ScopedModel(models.Model):
    """A row of one operator's. A subclass with a manager of its own makes it from this one."""

    OPERATOR_LOOKUP: ClassVar[str] = (
        "operator__name"  # the lookup that leads to that operator's name
    )
    ON_ONE_CLUSTER: ClassVar[bool] = True  # if not, `on_cluster` leaves its rows alone

    objects: ClassVar[models.Manager[Self]] = ScopedManager()

    class Meta:
        abstract = True

    @property
    def operator_name(self) -> str:
        """The operator's name."""
        return str(reduce(getattr, self.OPERATOR_LOOKUP.split("__"), self))

    @property
    def cluster_label(self) -> str:
        """Its operator's cluster, if that needs saying."""
        operator: Any = reduce(getattr, self.OPERATOR_LOOKUP.split("__")[:-1], self)
        return str(operator.shown_cluster) if self.ON_ONE_CLUSTER else ""
