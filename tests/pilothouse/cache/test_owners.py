"""Finding an object's owner when no controller watches the owner's kind."""

import pytest

from pilothouse import Kind
from pilothouse.cache.shared import SharedCache


@pytest.mark.parametrize(
    ("kind", "namespace"),
    [
        (Kind("v1", "Node"), ""),
        (Kind("rbac.authorization.k8s.io/v1", "ClusterRole"), ""),
        (Kind("apps/v1", "Deployment"), "shop"),
        (Kind("example.com/v1", "Node"), "shop"),
    ],
    ids=str,
)
def test_an_owner_has_the_scope_of_its_group_and_kind(kind, namespace):
    reference = {"apiVersion": kind.api_version, "kind": kind.kind, "name": "owner"}
    child = {"metadata": {"namespace": "shop", "ownerReferences": [reference]}}
    assert SharedCache().owner_of(child) == (kind, (namespace, "owner"))
