"""`watch-failing`: a missing CRD, a refused permission, or a dead connection."""

from collections.abc import Iterator
from enum import StrEnum, auto

import yaml

from pilothouse.cache.informer import Informer
from pilothouse.cache.reflector import Fault
from pilothouse.diagnosis.detector import Detector
from pilothouse.diagnosis.thresholds import NOTICEABLE
from pilothouse.kube.errors import ClusterUnreachable, Forbidden, UnknownKind
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import listed

Failure = tuple[Informer, str, Fault]  # The text is the namespace.


class _Cause(StrEnum):
    CONNECTION = auto()
    CREDENTIALS = auto()
    PERMISSION = auto()
    KIND = auto()
    SERVER = auto()


class FailingWatches(Detector):
    code = "watch-failing"
    on_standby = True

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[_Cause, Kind | None], list[Failure]] = {}
        for informer in self.context.connection.cache:
            for namespace, fault in informer.faults():
                if self.clock.since(fault.since) >= NOTICEABLE:
                    cause = _cause(fault)
                    is_general = cause in (_Cause.CONNECTION, _Cause.CREDENTIALS)
                    group = cause, None if is_general else informer.kind
                    groups.setdefault(group, []).append((informer, namespace, fault))

        for (cause, kind), failures in groups.items():
            controllers = sorted(
                {s.name for informer, _, _ in failures for s in informer.subscribers}
            )
            kinds = listed(sorted({str(informer.kind) for informer, _, _ in failures}))
            fix, snippet = _fix_and_snippet(cause, failures)
            yield finding(
                "watch-failing",
                "error",
                [cause, kind],
                message=f"{listed(controllers)} cannot watch {kinds}. {failures[0][2].detail}",
                fix=f"{fix} The watch resumes by itself, and nothing is lost.",
                since=min(fault.since for _, _, fault in failures),
                controllers=controllers,
                kind=failures[0][0].kind,
                snippet=snippet,
            )


def _cause(fault: Fault) -> _Cause:
    if isinstance(fault.error, ClusterUnreachable):
        return _Cause.CONNECTION
    if isinstance(fault.error, Forbidden):
        return _Cause.PERMISSION
    if isinstance(fault.error, UnknownKind):
        return _Cause.KIND
    return _Cause.CREDENTIALS if getattr(fault.error, "code", None) == 401 else _Cause.SERVER


def _fix_and_snippet(cause: _Cause, failures: list[Failure]) -> tuple[str, str]:
    informer, _, fault = failures[0]
    kind = informer.kind
    if cause is _Cause.PERMISSION and isinstance(fault.error, Forbidden):
        namespaces = sorted({namespace for _, namespace, _ in failures})
        role = f"a Role in {listed(namespaces)}" if all(namespaces) else "a ClusterRole"
        rule = {
            "apiGroups": [kind.group],
            "resources": [fault.error.details.get("kind") or likely_plural(kind)],
            "verbs": ["get", "list", "watch"],
        }
        snippet = yaml.safe_dump([rule], default_flow_style=None)
        return f"Add this rule to {role} that is bound to the operator's account.", snippet
    return {
        _Cause.KIND: f"Install the CustomResourceDefinition of {kind.kind}, with {kind.version} "
        "served, or correct the Kind's spelling.",
        _Cause.CONNECTION: "Check that the API server is up, and the network and kubeconfig "
        "on the way.",
        _Cause.CREDENTIALS: "Renew the operator's credentials.",
    }.get(cause, "Look at the API server, and at the kind's conversion webhook if it has one."), ""
