"""`events-forbidden`: the operator's account may not post Events."""

from collections.abc import Iterator

from pilothouse.client.event_history import RefusedEvents
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.rbac_rules import rbac_rule
from pilothouse.diagnosis.thresholds import LASTING
from pilothouse.kube.errors import ApiError
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import listed

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class ForbiddenEvents(Detector):
    code = "events-forbidden"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._refused = context.connection.events.refused

    def findings(self) -> Iterator[Finding]:
        if not self._refused:
            return
        namespaces = sorted({each.namespace for each in self._refused})
        verbs = sorted({each.permission.verb for each in self._refused})
        groups = [each.permission.group for each in self._refused]
        where = f"the namespace{'s' * (len(namespaces) > 1)} {listed(namespaces)}"
        yield finding(
            self.code,
            "warning",
            [],
            message=f"The operator's account may not {listed(verbs)} Events in {where}, so "
            "`kubectl describe` does not show what the operator reports there.",
            fix="Add this rule to a Role or ClusterRole that is bound to the operator's account.",
            since=min(self._refused.values()),
            snippet=rbac_rule(groups, "events", ["create", "patch"]),
        )

    async def poll(self, is_leader: bool) -> float | None:
        """Check whether the permission has been granted, as the next Event may be hours away."""
        for refused in list(self._refused):
            if not await self._is_allowed(refused):
                break  # One refusal keeps the finding open, so the rest need no request.
            self._refused.pop(refused, None)
        return LASTING

    async def _is_allowed(self, refused: RefusedEvents) -> bool:
        attributes = {"namespace": refused.namespace, **refused.permission._asdict()}
        review = {"spec": {"resourceAttributes": attributes}}
        transport = self.context.connection.api.transport
        try:
            _, answer = await transport.request("POST", _REVIEWS, review)
        except ApiError:
            return False
        return bool(answer["status"]["allowed"])
