"""Finds roles, playbooks and collections on disk."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pilothouse.ansible.options import AnsibleOptions

# These are Ansible's default search paths.
_ROLES = "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles"
_COLLECTIONS = "/usr/share/ansible/collections:~/.ansible/collections"

_COLLECTION_ROLE = re.compile(r"(\w+)\.(\w+)\.([\w-]+)")


@dataclass(frozen=True)
class Content:
    """A playbook or a role."""

    path: Path
    role: str | None = None  # The name by which a play refers to the role. None for a playbook.


@dataclass(frozen=True)
class Locations:
    """The folders to search. They are absolute, since playbooks run in another folder."""

    bases: tuple[Path, ...]  # The working folder, and then the watches file's folder.
    roles: tuple[Path, ...]
    collections: tuple[Path, ...]

    @classmethod
    def around(cls, watches_file: Path, options: AnsibleOptions) -> Self:
        bases = tuple(dict.fromkeys([Path.cwd(), watches_file.absolute().parent]))

        def folders(text: str) -> list[Path]:
            given = [os.path.expanduser(part) for part in text.split(os.pathsep) if part]  # noqa: PTH111 - Path's raises when there is no home
            return [base / folder for folder in given for base in bases]

        given_roles = folders(options.roles_path or os.environ.get("ANSIBLE_ROLES_PATH", ""))
        roles = [
            *(inner for folder in given_roles for inner in (folder, folder / "roles")),
            *(base / "roles" for base in bases),
            *folders(_ROLES),
        ]
        collections = folders(
            options.collections_path or os.environ.get("ANSIBLE_COLLECTIONS_PATH") or _COLLECTIONS
        )
        return cls(bases, tuple(dict.fromkeys(roles)), tuple(dict.fromkeys(collections)))

    def playbook(self, text: str) -> Content:
        return Content(_first("playbook", text, [base / text for base in self.bases]))

    def role(self, text: str) -> Content:
        collected = []
        if match := _COLLECTION_ROLE.fullmatch(text):
            folders = self.collection_folders(f"{match[1]}.{match[2]}")
            collected = [folder / "roles" / match[3] for folder in folders]
        plain = [folder / text for folder in (*self.roles, *self.bases)]
        path = _first("role", text, collected + plain)
        return Content(path, text if path in collected else path.name)

    def collection_folders(self, name: str) -> list[Path]:
        """Return the folders that may hold a collection, including those that pip installs to."""
        packaged = [Path(entry).absolute() for entry in sys.path]
        packaged = [root for root in packaged if (root / "ansible_collections").is_dir()]
        # Ansible accepts a root with or without a final "ansible_collections".
        roots = [r.parent if r.name == "ansible_collections" else r for r in self.collections]
        return [r.joinpath("ansible_collections", *name.split(".")) for r in (*roots, *packaged)]


def _first(what: str, text: str, candidates: list[Path]) -> Path:
    # Unlike Path's methods, these return False for an overlong name or an unreadable folder.
    fits = os.path.isdir if what == "role" else os.path.isfile
    if found := next(filter(fits, candidates), None):
        return found.resolve() if found.name == ".." else found
    places = "".join(f"\n  {path}" for path in dict.fromkeys(candidates))
    raise ValueError(f"the {what} {text} was not found. Looked for:{places}")
