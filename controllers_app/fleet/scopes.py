"""Validates the cluster, namespace and name of an action.

A scope that no object can be in is refused, because pausing it would only seem to work.
"""

import re

from controllers_app.models import Controller
from core_app.search.fields import hint
from core_app.validation import ActionError, clean_text
from pilothouse.kube.kind import DNS_LABEL

MAX_NAME_CHARS = 253
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
# The built-in kinds whose names need not be DNS subdomains.
_FREELY_NAMED = {
    *("APIService", "CertificateSigningRequest", "ClusterTrustBundle", "Event", "IPAddress"),
    *("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "PodDisruptionBudget"),
}


def clean_scope(controller: Controller, namespace: str, name: str) -> tuple[str, str]:
    """Return the cleaned namespace and name, or raise `ActionError`."""
    namespace, name = _clean("namespace", namespace), _clean("name", name)
    if namespace and not DNS_LABEL.fullmatch(namespace):
        raise ActionError(
            "namespace",
            f"{namespace!r} is not a namespace: those have up to 63 of a-z, 0-9 and '-'.",
        )
    if "/" in name:
        raise ActionError("name", "A name has no '/'. Give the namespace separately.")
    if name and not _is_valid_name(controller, name):
        raise ActionError(
            "name", f"{name!r} cannot name a {controller.kind}: use a-z, 0-9, '-' and '.'."
        )
    is_namespaced = _is_namespaced(controller)
    if is_namespaced and name and not namespace:
        raise ActionError("namespace", f"A {controller.kind} has a namespace, so give that too.")
    if is_namespaced is False and namespace:
        raise ActionError("namespace", f"A {controller.kind} has no namespace. Leave it out.")
    return namespace, name


def on_cluster(controller: Controller, cluster: str) -> Controller:
    """Return the same controller of the same operator, on the named cluster."""
    rows = Controller.objects.filter(operator__name=controller.operator_name, key=controller.key)
    by_cluster = {each.operator.cluster_name: each for each in rows.select_related("operator")}
    if cluster not in by_cluster:
        known = hint(cluster, sorted(filter(None, by_cluster)))
        raise ActionError("cluster", f"{controller} is on no cluster named {cluster!r}. {known}")
    return by_cluster[cluster]


def _is_namespaced(controller: Controller) -> bool | None:
    """Return whether the controller's kind is namespaced, or None if that is unknown.

    The answer comes from API discovery, or else from the controller's past runs.
    """
    for each in controller.operator.kinds:
        if (each["api_version"], each["kind"]) == (controller.api_version, controller.kind):
            return bool(each["namespaced"])
    latest = controller.reconciles.values_list("namespace", "uid")[:20]
    return next((bool(namespace) for namespace, uid in latest if uid), None)


def _clean(field: str, text: str) -> str:
    cleaned = clean_text(field, text, MAX_NAME_CHARS)
    if text and not cleaned:
        raise ActionError(field, f"The {field} is only spaces. For every {field}, leave it out.")
    return cleaned


def _is_valid_name(controller: Controller, name: str) -> bool:
    """Return whether an object can have this name.

    An aggregated API has its own rules for names, so any name that has had a run is accepted.
    """
    if _SUBDOMAIN.fullmatch(name) or controller.kind in _FREELY_NAMED:
        return True
    return controller.reconciles.filter(name=name).exists()
