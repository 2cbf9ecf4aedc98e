"""Lists the installed libraries as pip constraints, so that an image gets the tested versions."""

import re
from importlib.metadata import distributions

_HEADER = """\
# The versions that were installed when `pilothouse init` wrote this folder.
# A line here installs nothing. It only sets the version of a library that is required.
"""
# This matches the versions that pip can download, and not local or development versions such as
# 1.0+mine.
_RELEASE = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?")


def installed_pins() -> str:
    """Return the text of a constraints file."""
    versions: dict[str, str] = {}
    for library in distributions():
        if not library.read_text("METADATA"):  # An interrupted install can leave such a folder.
            continue
        metadata = library.metadata
        name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
        versions.setdefault(name, metadata["Version"])  # Python imports the first copy on its path.
    return _HEADER + "".join(
        f"{name}=={version}\n"
        for name, version in sorted(versions.items())
        if name != "pilothouse" and _RELEASE.fullmatch(version)
    )
