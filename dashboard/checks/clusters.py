"""Checks for clusters that cannot be told apart."""

from collections.abc import Iterator

from controllers_app.fleet.status import Fleet
from controllers_app.models.managers import clusters
from dashboard.checks.managers import MANAGERS_LINK
from dashboard.checks.problem import Problem
from pilothouse.reports.wording import listed


def ambiguous_clusters(fleet: Fleet) -> Iterator[Problem]:
    rows = list(dict.fromkeys(status.manager.operator for status in fleet.managers))
    for row in rows:
        lookalikes = [
            o for o in rows if o.name == row.name and o != row and row.may_share_cluster(o)
        ]
        if lookalikes and not row.reported_uid:
            yield Problem(
                code="cluster-ambiguous",
                severity="warning",
                operator=row,
                title="Unidentified cluster",
                message=f"The cluster of {row} may be the same as that of "
                f"{listed(map(str, lookalikes), 5)}, so a pause on one holds on both.",
                fix="Allow its manager to get the namespace kube-system.",
                link=MANAGERS_LINK,
            )
        for name in row.reported_names[-1:]:
            if row.cluster_name.startswith(f"{name}-") and name in clusters().names:
                yield Problem(
                    code="cluster-ambiguous",
                    severity="warning",
                    cluster_id=row.cluster_id,
                    title=f"Two clusters named {name}",
                    message=f"Another cluster is named {name}, so this one is shown as "
                    f"{row.cluster_name}.",
                    fix="Give its managers another `--cluster-name`.",
                    link=MANAGERS_LINK,
                )
