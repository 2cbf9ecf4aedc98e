"""Matches kinds by the names that people type: `deploy`, `deployments.apps`, `v1/Pod`, `*.apps`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pilothouse.kube.built_in import built_in_kinds
from pilothouse.kube.kind import Kind, likely_plural

_WORD = re.compile(r"[A-Za-z][-A-Za-z0-9]*")
_GROUP = re.compile(r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?")
_VERSION = re.compile(r"v\d+((alpha|beta)\d+)?")


@dataclass(frozen=True)
class KindPattern:
    name: str  # a kind, or its plural, singular or short name, or *
    group: str | None = None  # None matches any group.
    version: str | None = None  # None means the cluster's preferred version.

    @classmethod
    def parse(cls, text: str) -> Self:
        group: str | None
        version: str | None
        if "*" in text:
            return cls._parse_wildcard(text)
        if "/" in text:
            api_version, _, name = text.rpartition("/")
            group, _, version = api_version.rpartition("/")
        else:
            name, dot, rest = text.partition(".")
            version, _, group = rest.partition(".")
            if not _VERSION.fullmatch(version):
                group, version = rest if dot else None, None
        has_version = version is None or _VERSION.fullmatch(version)
        if not (_WORD.fullmatch(name) and _GROUP.fullmatch(group or "") and has_version):
            raise ValueError(
                f"{text!r} is not a kind, such as apps/v1/Deployment, deployments.apps or deploy"
            )
        return cls(name, group, version)

    @classmethod
    def _parse_wildcard(cls, text: str) -> Self:
        name, dot, group = text.partition(".")
        is_group = group and _GROUP.fullmatch(group) and not _VERSION.fullmatch(group.split(".")[0])
        if name != "*" or (dot and not is_group):
            raise ValueError(
                f"{text!r} is not a wildcard: write *.GROUP for all kinds of an API group, as in "
                "*.cert-manager.io, or * for all custom kinds"
            )
        return cls(name, group or None)

    @property
    def is_wildcard(self) -> bool:
        """Whether it stands for all kinds of its group or, with no group, for all custom kinds."""
        return self.name == "*"

    def matches(self, kind: Kind, *other_names: str) -> bool:
        is_called = self.name.lower() in (kind.kind.lower(), *other_names)
        return is_called and self.group in (None, kind.group)

    def find(self, custom: Iterable[Kind] = ()) -> Kind | None:
        """Return the built-in or `custom` kind that matches, without asking a cluster."""
        for kind, short_names in (*built_in_kinds(), *((each, []) for each in custom)):
            if self.matches(kind, likely_plural(kind), *short_names):
                return kind
        return None

    def as_kind(self) -> Kind | None:
        """Return a kind made from the name as it is written, or None if it has no group."""
        if self.group is None or not (_WORD.fullmatch(self.name) and _GROUP.fullmatch(self.group)):
            return None
        is_plural = self.name.islower() and self.name.endswith("s")
        api_version = f"{self.group}/{self.version or 'v1'}".removeprefix("/")
        return Kind(api_version, self.name, plural=self.name if is_plural else None)

    def __str__(self) -> str:
        return ".".join(filter(None, (self.name, self.version, self.group)))
