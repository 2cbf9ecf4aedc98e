"""Writes an installation as a Kustomize base, with one file for each object."""

import dataclasses
import hashlib
import logging
import os
import re
from collections.abc import Iterator

from pilothouse.deployment.generated_folder import GeneratedFolder, refusal
from pilothouse.deployment.installation import Installation
from pilothouse.deployment.render import all_objects, opening_comment
from pilothouse.inputs.yaml_files import BadYaml, dump_yaml, read_yaml
from pilothouse.kube.kind import Object

log = logging.getLogger("pilothouse.deployment")

_KUSTOMIZATION = "kustomization.yaml"
# Kustomize refuses a folder with two of these.
_OTHER_SPELLINGS = "kustomization.yml", "Kustomization"
_LONGEST_STEM = 100  # Windows limits a whole path to 260 characters.


def write_base(install: Installation, folder: GeneratedFolder) -> None:
    """Write or update the base, or raise `StartupError` if that would lose the user's changes."""
    # Only the kustomization holds the tag, so that a deploy changes one line.
    image = _image_entry(install.image)
    objects = all_objects(dataclasses.replace(install, image=image["name"]))
    files = {_file_name(obj, install.namespace): _dump(obj) for obj in objects}
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(files),
        "images": [image],
    }
    folder.check_not_taken([*files, _KUSTOMIZATION, *_OTHER_SPELLINGS])
    earlier = _earlier_kustomization(folder)
    if additions := list(_additions(earlier, kustomization, folder)):
        raise refusal(
            f"{folder.path / _KUSTOMIZATION} has changes that would be lost: "
            f"{', '.join(additions)}. Move them to an overlay."
        )
    # The kustomization is written last, so that it never names a file that is not there yet.
    files[_KUSTOMIZATION] = "#\n" + opening_comment(install) + _dump(kustomization)
    folder.replace_files(files)
    for entry in earlier.get("images") or ():
        if (before := _image_of(entry)) != install.image:
            log.warning("The base had the image %s, and now has %s.", before, install.image)


def _dump(document: Object) -> str:
    return dump_yaml([document]).removeprefix("---\n")


def _file_name(obj: Object, own_namespace: str) -> str:
    """Return a name that is valid on every system, such as `deployment_widget-manager.yaml`.

    Two objects never get the same file name. No generated object's name has an underscore, and a
    name with a colon has no dot.
    """
    parts = [obj["kind"].lower(), obj["metadata"]["name"]]
    if (namespace := obj["metadata"].get("namespace")) not in (None, own_namespace):
        parts += ["in", namespace]
    stem = re.sub(r"[^a-z0-9_.-]", ".", "_".join(parts))
    if len(stem) > _LONGEST_STEM:
        digest = hashlib.sha256(stem.encode()).hexdigest()[:12]
        stem = f"{stem[: _LONGEST_STEM - len(digest) - 1]}_{digest}"
    return f"{stem}.yaml"


def _image_entry(image: str) -> Object:
    """Split an image into the fields of an entry in a kustomization's `images`."""
    tagged, _, digest = image.partition("@")
    registry, slash, last_part = tagged.rpartition("/")  # The registry may have a port.
    name, _, tag = last_part.partition(":")
    fields = {"digest": digest, "name": registry + slash + name, "newTag": tag}
    return {key: value for key, value in fields.items() if value}


def _image_of(entry: Object) -> str:
    image = str(entry.get("newName") or entry.get("name"))
    if tag := entry.get("newTag"):
        image += f":{tag}"
    if digest := entry.get("digest"):
        image += f"@{digest}"
    return image


def _earlier_kustomization(folder: GeneratedFolder) -> Object:
    """Return the kustomization that an earlier run left, or an empty one if there is none."""
    path = folder.path / _KUSTOMIZATION
    if not folder.is_generated(_KUSTOMIZATION):
        return {}
    advice = "Repair it, or delete it to have it written afresh."
    try:
        documents = read_yaml(path)
    except BadYaml as error:
        raise refusal(f"{error}. {advice}") from None
    match documents:
        case [(_, dict(found))]:
            if _holds(found, "resources", str) and _holds(found, "images", dict):
                return found
    raise refusal(f"{path} is no longer a valid kustomization. {advice}")


def _holds(kustomization: Object, field: str, entry_type: type) -> bool:
    """Whether the field is missing, or is a list of entries of that type."""
    entries = kustomization.get(field) or []
    return isinstance(entries, list) and all(isinstance(each, entry_type) for each in entries)


def _additions(earlier: Object, new: Object, folder: GeneratedFolder) -> Iterator[str]:
    """Describe each entry that a user has added, for example with `kustomize edit add`."""
    yield from (f"the field {field}" for field in earlier if field not in new)
    for entry in earlier.get("resources") or ():
        # An entry that is not on the disk is a deleted file, unless it has a slash and so may be a
        # URL.
        is_deleted = "/" not in entry and not os.path.lexists(folder.path / entry)
        if not (is_deleted or folder.is_generated(entry)):
            yield f"the resource {entry}"
