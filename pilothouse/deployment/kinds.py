"""Finds a kind's plural and scope without a cluster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.built_in import built_in_kinds
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.kube.kind_pattern import KindPattern

# This matches names that look plural, and not singulars such as "gatewayclass", "prometheus" and
# "redis".
_PLURAL = re.compile(r"[-a-z0-9]*[^sui]s")

ALL_RESOURCES = "*"


@dataclass(frozen=True)
class KnownKinds:
    classes: Sequence[Kind] = ()  # The operator's `Resource` classes.
    namespaced: Mapping[str, bool] = field(default_factory=dict)  # From --crd-scope, by CRD name.

    def find(self, pattern: KindPattern) -> Kind | None:
        return pattern.find(self.classes)

    def is_namespaced(self, kind: Kind) -> bool | None:
        """Return whether a kind is namespaced, or None if only a cluster could tell."""
        if kind.namespaced is not None:
            return kind.namespaced
        known = self.find(KindPattern(likely_plural(kind), kind.group))
        if known is None:
            return self.namespaced.get(f"{likely_plural(kind)}.{kind.group}")
        return known.namespaced is not False

    def in_group(self, group: str) -> list[Kind]:
        """Return those kinds of an API group that are known without a cluster."""
        known = (*(kind for kind, _ in built_in_kinds()), *self.classes)
        kinds = [kind for kind in known if kind.group == group]
        for name in self.namespaced:
            plural, _, its_group = name.partition(".")
            if its_group == group:
                kinds.append(Kind(f"{group}/v1", "Any", plural=plural))
        return kinds

    def observed(self, pattern: KindPattern, *, needs_scope: bool) -> Kind:
        """Resolve an `--observe` argument, or raise `StartupError` if that would take a guess."""
        if pattern.is_wildcard:
            return _whole_group(pattern)
        if known := self.find(pattern):
            return known
        plural, name = pattern.name, f"{pattern.name}.{pattern.group}"
        is_full_name = pattern.group and plural.islower() and _PLURAL.fullmatch(plural)
        if not (is_full_name or name in self.namespaced):
            raise StartupError(
                f"With no cluster to ask, --observe {pattern} needs its plural and group, as "
                "`kubectl get crd` lists them: certificates.cert-manager.io. If that is its "
                "plural, confirm it with --crd-scope."
            )
        if needs_scope and name not in self.namespaced:
            raise StartupError(
                f"With --watch-namespace, the role depends on the scope of {name}. Add "
                f"--crd-scope {name}=Namespaced or --crd-scope {name}=Cluster, as its CRD says."
            )
        return Kind(f"{pattern.group}/v1", plural, plural=plural)


def _whole_group(pattern: KindPattern) -> Kind:
    """Return a stand-in for all kinds of the pattern's group. Its plural is RBAC's wildcard."""
    if not pattern.group:
        raise StartupError(
            "No role can grant all custom kinds without also granting Secrets, so `manifests` "
            "does not take --observe '*'. Give --observe '*.GROUP' for each API group. This lists "
            "a cluster's groups: kubectl get crd -o custom-columns=:spec.group | sort -u"
        )
    return Kind(f"{pattern.group}/v1", "Any", plural=ALL_RESOURCES)
