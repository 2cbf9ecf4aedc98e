"""`watch-failing`: a missing CRD, a refused permission, or a dead connection."""

from collections.abc import Iterator
from typing import NamedTuple

from pilothouse.cache.informer import Informer
from pilothouse.cache.reflector import Fault
from pilothouse.diagnosis.detector import Detector
from pilothouse.diagnosis.rbac_rules import rbac_rule
from pilothouse.diagnosis.thresholds import NOTICEABLE
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.errors import ClusterUnreachable, Forbidden, UnknownKind
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.wording import listed

_FIXES = {
    "connection": "Check that the API server is up, and the network and kubeconfig on the way.",
    "credentials": "Renew the operator's credentials.",
    "permission": "Add this rule to {role} that is bound to the operator's account.",
    "kind": "Install the CustomResourceDefinition of {kind.kind}, with {kind.version} served, or "
    "correct the Kind's spelling.",
    "server": "Look at the API server, and at the kind's conversion webhook if it has one.",
}
_NAMESPACES_RULE = rbac_rule([""], "namespaces", ["list", "watch"])


class _Failure(NamedTuple):
    informer: Informer
    namespace: str
    fault: Fault

    def cause(self) -> tuple[str, Kind | None]:
        return _cause_of(self.fault.error, self.informer.kind)


class FailingWatches(Detector):
    code = "watch-failing"
    on_standby = True

    def findings(self) -> Iterator[Finding]:
        lasting = (
            _Failure(informer, namespace, fault)
            for informer in self.context.connection.cache
            for namespace, fault in informer.faults()
            if self.clock.since(fault.since) >= NOTICEABLE
        )
        for cause, failures in group_by(lasting, _Failure.cause).items():
            kind, fault = failures[0].informer.kind, failures[0].fault
            watchers = sorted({s.name for each in failures for s in each.informer.subscribers})
            kinds = sorted({str(each.informer.kind) for each in failures})
            namespaces = sorted({each.namespace for each in failures})
            role = f"a Role in {listed(namespaces)}" if all(namespaces) else "a ClusterRole"
            fix = _FIXES[cause[0]].format(role=role, kind=kind)
            yield finding(
                "watch-failing",
                "error",
                cause,
                message=f"{listed(watchers)} cannot watch {listed(kinds)}. {fault.detail}",
                fix=f"{fix} The watch resumes by itself, and nothing is lost.",
                since=min(each.fault.since for each in failures),
                controllers=self.context.controllers_among(watchers),
                kind=kind,
                snippet=_rule(kind, fault.error) if isinstance(fault.error, Forbidden) else "",
            )
        yield from self._about_namespaces()

    def _about_namespaces(self) -> Iterator[Finding]:
        """Report a failing watch of Namespaces, unless its cause affects every kind."""
        connection = self.context.connection
        fault, patterns = connection.namespaces.fault, listed(connection.namespaces.patterns)
        if fault is None or self.clock.since(fault.since) < NOTICEABLE:
            return
        cause = _cause_of(fault.error, NAMESPACE)
        if cause[1] is None and any(informer.faults() for informer in connection.cache):
            return
        following = (each for each in connection.cache if each.namespaces.patterns)
        watchers = sorted({s.name for informer in following for s in informer.subscribers})
        fix = _FIXES[cause[0]].format(role="a ClusterRole", kind=NAMESPACE)
        is_forbidden = isinstance(fault.error, Forbidden)
        if is_forbidden:
            fix += " Or name each namespace exactly, which needs no such permission."
        yield finding(
            "watch-failing",
            "error",
            (*cause, "patterns"),
            message=f"The manager cannot watch Namespaces, so it does not learn which ones match "
            f"{patterns}. {fault.detail}",
            fix=f"{fix} The watch resumes by itself.",
            since=fault.since,
            controllers=self.context.controllers_among(watchers),
            kind=NAMESPACE,
            snippet=_NAMESPACES_RULE if is_forbidden else "",
        )


def _cause_of(error: Exception, kind: Kind) -> tuple[str, Kind | None]:
    """Return what is wrong, and for which kind. Some causes affect every kind at once."""
    if isinstance(error, ClusterUnreachable):
        return "connection", None
    if getattr(error, "code", None) == 401:
        return "credentials", None
    if isinstance(error, Forbidden):
        return "permission", kind
    return "kind" if isinstance(error, UnknownKind) else "server", kind


def _rule(kind: Kind, refusal: Forbidden) -> str:
    plural = refusal.details.get("kind") or likely_plural(kind)
    return rbac_rule([kind.group], plural, ["get", "list", "watch"])
