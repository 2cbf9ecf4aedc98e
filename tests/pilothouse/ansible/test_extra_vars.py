import pytest

from pilothouse.ansible.extra_vars import extra_vars


@pytest.mark.parametrize(
    ("name", "written"), [("blue-1.a", "name: blue-1.a"), ("{{6}}", '!unsafe "{{6}}"')]
)
def test_an_objects_name_is_marked_only_if_it_could_hold_code(name, written):
    variables = {"ansible_operator_meta": {"name": name, "namespace": ""}}
    job = {"object_variables": variables, "own_variables": {}, "mark_unsafe": True}
    assert written in extra_vars(job)
