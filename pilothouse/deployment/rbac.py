"""Generates the ServiceAccount, and the RBAC roles that an operator's registrations imply."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pilothouse.cache.namespaces import is_pattern
from pilothouse.client.events import EVENT
from pilothouse.deployment.kinds import ALL_RESOURCES, KnownKinds
from pilothouse.handlers.watch import watched_scope
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.kind import Kind, Object, is_built_in, likely_plural
from pilothouse.kube.workloads import CHILD_KINDS, POD, USUAL_CHILDREN
from pilothouse.observe.targets import metrics_account
from pilothouse.registry.crds import CRD, classes_of
from pilothouse.registry.kopf_handlers import ADMISSION, KopfHandler
from pilothouse.registry.manager import Manager
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.runtime.conversion_wait import kinds_read_at_start
from pilothouse.webhook.configurations import KINDS

_RBAC = "rbac.authorization.k8s.io"
_ACCOUNT = Kind("v1", "ServiceAccount")
_LEASE = Kind("coordination.k8s.io/v1", "Lease")
_NEVER_READ = ("Secret", "Event")  # Only the operator's author may grant the reading of Secrets.
_READ = ("get", "list", "watch")
_WATCH = ("list", "watch")
_WRITE = {"create", "update", "patch", "*"}


class Grant(NamedTuple):
    kind: Kind
    verbs: Sequence[str]  # A verb may have the form "verb:subresource".
    namespace: str | None = None  # None means every watched namespace.
    name: str = ""  # If set, the grant covers only this object.


_EVENTS = Grant(EVENT, ("create", "patch"))
# The uid of kube-system identifies the cluster.
_IDENTITY = Grant(NAMESPACE, ("get",), name="kube-system")
_PEERING_GROUPS = ("kopf.dev", "zalando.org")  # kopf uses each group whose CRD is installed.


def role_namespaces(watch_namespaces: Sequence[str]) -> Sequence[str]:
    """Return the namespaces that get a Role.

    If any is a pattern, return none. A ClusterRole is then needed, as new namespaces may match.
    """
    return () if any(map(is_pattern, watch_namespaces)) else watch_namespaces


def rbac(
    manager: Manager,
    namespace: str,
    watch_namespaces: Sequence[str],
    *,
    observed: Sequence[Kind] = (),
    known: KnownKinds | None = None,
    reads_metrics: bool = False,
    elects: bool = True,
    reads_own_pod: bool = False,
    peers: bool = False,
    script_namespaces: Sequence[str] = (),
) -> list[Object]:
    """Return the account, roles and bindings. `watch_namespaces` limits namespaced grants."""
    known = known or KnownKinds(classes_of(manager.registry))
    wanted = [*_grants(manager), *_kopf_grants(manager, known), _IDENTITY]
    wanted += _health_grants(manager, wanted, observed)
    # A script's namespaces do not limit the roles, because the script may choose others in the pod.
    followed = watch_namespaces or script_namespaces
    if peers:
        wanted += _peering_grants(is_namespaced=bool(followed))
    if any(map(is_pattern, followed)):
        wanted.append(Grant(NAMESPACE, _WATCH))
    limit = role_namespaces(watch_namespaces)
    wanted += _observer_grants(observed, known, limit)
    name = manager.name
    lease_rules = _rules([Grant(_LEASE, ("create",)), Grant(_LEASE, ("get", "update"), name=name)])
    # The manager reads its image from its Pod, whose name is not known in advance.
    pod_rules = _rules([Grant(POD, ("get",))])
    account = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
    return [
        _ACCOUNT.new(name, namespace),
        *(
            _role_and_binding(f"{name}-leader-election", namespace, lease_rules, account)
            if elects
            else ()
        ),
        *(
            _role_and_binding(f"{name}-own-pod", namespace, pod_rules, account)
            if reads_own_pod
            else ()
        ),
        *(_metrics_reader(name, namespace, account) if reads_metrics else ()),
        *(
            obj
            for scope, grants in _by_scope(manager, wanted, limit, known).items()
            # The name includes the namespace, so that two installations do not share a binding.
            for obj in _role_and_binding(f"{namespace}:{name}", scope, _rules(grants), account)
        ),
    ]


def _metrics_reader(operator: str, namespace: str, manager_account: Object) -> list[Object]:
    """Return an account that may only get /metrics, and let the manager request its tokens.

    Scraped operators are sent that account's token, because the manager's own token carries all of
    the manager's rights.
    """
    name = metrics_account(operator)
    reader = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
    read = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
    issue = _rules([Grant(_ACCOUNT, ("create:token",), name=name)])
    return [
        _ACCOUNT.new(name, namespace),
        *_role_and_binding(f"{namespace}:{name}", None, [read], reader),
        *_role_and_binding(f"{name}-tokens", namespace, issue, manager_account),
    ]


def _by_scope(
    manager: Manager, grants: Sequence[Grant], watch_namespaces: Sequence[str], known: KnownKinds
) -> dict[str | None, list[Grant]]:
    """Group the grants by namespace. The key None holds the cluster-wide grants."""

    def is_cluster_scoped(kind: Kind) -> bool:
        return known.is_namespaced(kind) is False

    scopes: dict[str | None, list[Grant]] = {}
    for grant in grants:
        namespaces = [grant.namespace] if grant.namespace else watch_namespaces
        for scope in namespaces if namespaces and not is_cluster_scoped(grant.kind) else [None]:
            scopes.setdefault(scope, []).append(grant)
    if watch_namespaces and any(is_cluster_scoped(each.kind) for each in _running(manager)):
        # Events about cluster-scoped objects are created in `default`.
        scopes.setdefault("default", []).append(_EVENTS)
    return scopes


def _running(manager: Manager) -> list[ControllerRegistration]:
    return [p.registration for p in manager.registry.planned_controllers() if not p.refusal]


def _grants(manager: Manager) -> Iterator[Grant]:
    for controller in _running(manager):
        # Some clusters require update:finalizers on an owner before a child may block its deletion.
        status = ("get:status", "update:status", "patch:status", "update:finalizers")
        yield Grant(controller.kind, (*_READ, "update", "patch", *status))
        yield _EVENTS
        for kind, _ in map(watched_scope, controller.owns):
            yield Grant(kind, (*_READ, "create", "update", "patch", "delete"))
        for watch in controller.watches:
            yield Grant(watched_scope(watch)[0], _READ, watch.namespace)
    if manager.registry.serves_webhooks:
        # The manager checks that the cluster calls the webhooks that it serves.
        yield from (Grant(kind, ("list",)) for kind in KINDS.values())
    for kind in (*classes_of(manager.registry), *(c.hub for c in manager.registry.conversions)):
        # The manager checks that the cluster's CRD matches the code.
        yield Grant(CRD, ("get",), name=f"{likely_plural(kind)}.{kind.group}")
    for kind in kinds_read_at_start(manager.registry):
        # The manager reads these kinds to check that the API server can call the conversions. The
        # conversions see the same objects anyway.
        yield Grant(kind, ("get", "list"))
    for allowed in manager.registry.allowed:
        yield Grant(*allowed)


def _kopf_grants(manager: Manager, known: KnownKinds) -> Iterator[Grant]:
    """Yield the grants that kopf itself needs. What handlers do with their clients is unknown."""
    if not (operator := manager.registry.kopf):
        return
    yield Grant(CRD, ("list", "watch"))
    yield Grant(Kind("v1", "Event"), ("create",))
    for handler in operator.handlers:
        if handler.type in ADMISSION:
            yield from (Grant(kind, ("list", "create", "patch")) for kind in KINDS.values())
        elif kind := kind_of(handler, known):
            # Some clusters require update:finalizers on an owner before `kopf.adopt` may name it.
            writes = ("patch", "patch:status", "update:finalizers")
            yield Grant(kind, _READ if handler.type == "index" else (*_READ, *writes))


def _peering_grants(*, is_namespaced: bool) -> Iterator[Grant]:
    name = "KopfPeering" if is_namespaced else "ClusterKopfPeering"
    for group in _PEERING_GROUPS:
        yield Grant(Kind(f"{group}/v1", name, namespaced=is_namespaced), (*_WATCH, "patch"))


def _observer_grants(
    observed: Sequence[Kind], known: KnownKinds, watch_namespaces: Sequence[str]
) -> Iterator[Grant]:
    for kind in observed:
        if kind.plural != ALL_RESOURCES:
            yield Grant(kind, _READ)
            continue
        # `get` is not granted. The wildcard covers subresources too, where `get` may open a
        # console.
        yield Grant(kind, _WATCH)
        if watch_namespaces:
            for member in known.in_group(kind.group):
                if known.is_namespaced(member) is False:  # A Role cannot grant it.
                    yield Grant(member, _WATCH)


def _health_grants(
    manager: Manager, grants: Sequence[Grant], observed: Sequence[Kind]
) -> list[Grant]:
    """Return the grants for judging health: Warning Events, children, and workloads' Pods."""
    if not (_running(manager) or manager.registry.kopf or observed):
        return []
    # If the operator may write a workload, it either reconciles that workload or may create it as a
    # child.
    judged = [(each.kind, each.namespace) for each in grants if _WRITE.intersection(each.verbs)]
    judged += ((kind, None) for kind in observed)
    needed = [Grant(EVENT, _WATCH)]
    # The manager gets an unwatched child to see whether the child still exists.
    needed += (
        each._replace(verbs=("get",))
        for each in (Grant(*allowed) for allowed in manager.registry.allowed)
        if {"create", "patch"} & set(each.verbs) and each.kind.kind not in _NEVER_READ
    )
    if not all(map(is_built_in, observed)):
        needed += (Grant(kind, ("list",)) for kind in USUAL_CHILDREN)
        judged += ((kind, None) for kind in USUAL_CHILDREN)
    for kind, namespace in judged:
        for workload, child in CHILD_KINDS.items():
            is_named = likely_plural(kind) in (likely_plural(workload), ALL_RESOURCES)
            if kind.group == workload.group and is_named:
                needed += (Grant(each, ("list",), namespace) for each in (child, POD))
    return needed


def kind_of(handler: KopfHandler, known: KnownKinds) -> Kind | None:
    """Return the kind that a kopf handler is for, or None if only a cluster could tell."""
    if not handler.is_specific:
        return None
    return known.find(handler.resource) or handler.resource.as_kind()


def _rules(grants: Sequence[Grant]) -> list[Object]:
    verbs: dict[tuple[str, str, str], set[str]] = {}
    for kind, wanted, _, name in grants:
        for verb, _, subresource in (each.partition(":") for each in wanted):
            resource = "/".join(filter(None, (likely_plural(kind), subresource)))
            verbs.setdefault((kind.group, resource, name), set()).add(verb)
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": sorted(granted)}
        | ({"resourceNames": [name]} if name else {})
        for (group, resource, name), granted in sorted(verbs.items())
    ]


def _role_and_binding(
    name: str, namespace: str | None, rules: list[Object], account: Object
) -> list[Object]:
    role = "Role" if namespace else "ClusterRole"
    reference = {"apiGroup": _RBAC, "kind": role, "name": name}
    return [
        Kind(f"{_RBAC}/v1", role).new(name, namespace, rules=rules),
        Kind(f"{_RBAC}/v1", f"{role}Binding").new(
            name, namespace, roleRef=reference, subjects=[account]
        ),
    ]
