"""Writes Ansible's extra variables. An object's text is marked so that it is not evaluated."""

import re
from typing import Any

import yaml

from pilothouse.ansible.events import Job

_META = "ansible_operator_meta"
_PLAIN_NAME = re.compile(r"[\w.-]*")
_TEXT = "tag:yaml.org,2002:str"


class _Unsafe(str):
    """Text that Ansible must not evaluate as a template."""


class _Dumper(yaml.CSafeDumper):
    def represent_unsafe(self, unsafe: _Unsafe) -> yaml.ScalarNode:
        text = str(unsafe)
        # Ansible 2.19 reads `!unsafe "123"` as a number. Text that looks like a number, a date or
        # the like cannot hold a template, so it needs no mark.
        looks_like = self.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar("!unsafe" if looks_like == _TEXT else _TEXT, text, '"')


_Dumper.add_representer(_Unsafe, _Dumper.represent_unsafe)


def extra_vars(job: Job) -> str:
    """Return the variables as YAML. The keys are sorted, as they are under the Operator SDK."""
    variables = job["object_variables"]
    if job["mark_unsafe"]:
        meta = variables[_META]
        variables = _marked(variables)
        # The Operator SDK never marks the object's name and namespace. So roles use them in
        # conditions, where Ansible refuses marked text.
        if all(map(_PLAIN_NAME.fullmatch, meta.values())):
            variables[_META] = meta
    return yaml.dump(
        variables | job["own_variables"], Dumper=_Dumper, allow_unicode=True, explicit_start=True
    )


def _marked(value: Any) -> Any:
    """Mark each key and string as unsafe.

    One mark on the outermost value is not enough, since Ansible 2.18 then loses nested values.
    """
    if isinstance(value, dict):
        return {_marked(key): _marked(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return _Unsafe(value) if isinstance(value, str) else value
