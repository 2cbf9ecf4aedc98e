"""Checks that the packages and collections that an Ansible operator needs are installed."""

import logging
import re
from importlib.metadata import distributions, version
from pathlib import Path

from pilothouse.ansible.locations import Locations
from pilothouse.ansible.options import AnsibleOptions
from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import BadYaml, read_yaml

log = logging.getLogger("pilothouse.ansible")

_EXTRA = ("ansible-core", "ansible-runner", "psutil")


def missing(watches_file: Path) -> list[str]:
    """List what is missing, out of the `ansible` extra and the collections in requirements.yml."""
    locations = Locations.around(watches_file, AnsibleOptions())
    extra = ["the ansible extra"] if _missing_packages() else []
    return extra + _missing_collections(_requirements(locations), locations)


def check_installed(watches_file: Path, locations: Locations) -> None:
    if packages := _missing_packages():
        raise StartupError(
            f"{watches_file} is an Ansible operator, which needs {', '.join(packages)}. "
            "In a checkout of Pilothouse, run: pip install '.[ansible]'"
        )
    if has_new_templating():
        log.warning(
            "ansible-core %s is installed, and the Operator SDK has 2.18. Since 2.19 a template's "
            "result keeps its type, so working roles can fail: a computed number is no longer "
            "text, and text that looks like a list is no longer a list. On Python 3.13 or older, "
            "run: pip install 'ansible-core>=2.18,<2.19'",
            version("ansible-core"),
        )
    requirements = _requirements(locations)
    # This is only a warning, because the roles may not use every collection that is listed.
    if collections := _missing_collections(requirements, locations):
        log.warning(
            "These collections are not installed: %s. Tasks that use them will fail until you "
            "run: ansible-galaxy collection install -r %s",
            ", ".join(collections),
            requirements,
        )


def has_new_templating() -> bool:
    """Whether ansible-core is 2.19 or newer."""
    major, minor = re.findall(r"\d+", version("ansible-core"))[:2]
    return (int(major), int(minor)) >= (2, 19)


def _missing_packages() -> list[str]:
    return [name for name in _EXTRA if not any(distributions(name=name))]


def _requirements(locations: Locations) -> Path | None:
    names = ("requirements.yml", "requirements.yaml")
    files = (base / name for base in reversed(locations.bases) for name in names)
    return next((file for file in files if file.is_file()), None)


def _missing_collections(requirements: Path | None, locations: Locations) -> list[str]:
    try:
        documents = read_yaml(requirements) if requirements else []
    except BadYaml as error:
        log.warning("Cannot tell which collections are needed: %s", error)
        return []
    # A requirements file that is a plain list names only roles.
    lists = (each.get("collections") for _, each in documents if isinstance(each, dict))
    items = (item for listed in lists if isinstance(listed, list) for item in listed)
    names = (str(item.get("name") if isinstance(item, dict) else item) for item in items)
    return [
        name
        for name in names
        if re.fullmatch(r"\w+\.\w+", name)  # A URL or a folder does not tell the collection's name.
        and not any(folder.is_dir() for folder in locations.collection_folders(name))
    ]
