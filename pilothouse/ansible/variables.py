"""The extra variables that an object gives a run."""

import logging
import re

from pilothouse.ansible.entry import WatchesEntry
from pilothouse.ansible.snake_case import snake_case_keys
from pilothouse.kube.kind import Object

log = logging.getLogger("pilothouse.ansible")

# Such as ansible_python_interpreter, with which an object's author could run any program.
_RESERVED = re.compile(r"_*ansible_", re.IGNORECASE)


def object_variables(entry: WatchesEntry, obj: Object) -> Object:
    spec = obj["spec"] if isinstance(obj.get("spec"), dict) else {}
    variables = snake_case_keys(spec) if entry.snake_case_parameters else dict(spec)
    for name in list(filter(_RESERVED.match, variables)):
        log.warning("A spec may not set %s, which is Ansible's own. It is left out.", name)
        del variables[name]
    metadata = obj["metadata"]
    whole = re.sub(r"[.-]", "_", f"_{entry.kind.group}_{entry.kind.kind.lower()}")
    return {
        **variables,
        "ansible_operator_meta": {
            "name": metadata["name"],
            "namespace": metadata.get("namespace", ""),
        },
        whole: {**obj, "spec": spec},
        f"{whole}_spec": spec,
    }
