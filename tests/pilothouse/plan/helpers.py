from pilothouse import Kind
from pilothouse.kube.diff import changed_paths, format_path

Deployment = Kind("apps/v1", "Deployment")
Service = Kind("v1", "Service")


def contents(client, kinds, namespace=None):
    """Every object of the kinds, by its kind, namespace and name."""
    return {
        (kind.kind, obj["metadata"].get("namespace", ""), obj["metadata"]["name"]): obj
        for kind in kinds
        for obj in client.list(kind, namespace)
    }


def changes_between(before, after):
    """What happened between two results of `contents`, in the form that `planned` gives."""
    found = set()
    for key in before.keys() | after.keys():
        old, new = before.get(key), after.get(key)
        if old and new and old["metadata"]["uid"] == new["metadata"]["uid"]:
            paths = map(format_path, changed_paths(old, new))
            found |= {("change", *key, path) for path in paths}
        else:
            found |= {(verb, *key, "") for verb, obj in (("delete", old), ("create", new)) if obj}
    return found


def planned(changes):
    return {
        (each["verb"], each["kind"], each["namespace"], each["name"], path)
        for each in changes
        for path in each["paths"] or [""]
    }
