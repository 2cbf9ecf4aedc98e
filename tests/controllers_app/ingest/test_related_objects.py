"""What is stored about the other objects that a run has written."""

import pytest

from controllers_app.models import RelatedObject
from tests.support import factories as make

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("verb", "status", "changed", "expected"),
    [
        ("create", 201, True, [(True, False)]),
        ("delete", 200, True, [(False, True)]),
        ("create_eviction", 201, None, [(False, True)]),
        ("create_eviction", 429, False, []),
    ],
)
def test_an_accepted_eviction_is_a_deletion(verb, status, changed, expected):
    write = make.write(verb=verb, api_version="v1", kind="Pod", status=status, changed=changed)
    make.Reporter().store(make.reconcile(writes=[write]))
    links = RelatedObject.objects.filter(kind="Pod")
    assert [(bool(each.written_at), each.is_deleted) for each in links] == expected
