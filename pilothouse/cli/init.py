"""`pilothouse init` creates a project from the templates in `project/`."""

import argparse
import keyword
import re
import sys
from pathlib import Path
from string import Template

import pilothouse
from pilothouse.cli.banner import quote
from pilothouse.cli.loader import default_name
from pilothouse.cli.own_wheel import build_wheel
from pilothouse.cli.pins import installed_pins
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Kind, is_built_in, likely_plural

HELP = "Create a new operator project in a folder, with a test, a Dockerfile and a README."

_TEMPLATES = Path(__file__).with_name("project")
_USED_NAMES = {"ConfigMap", "Annotated", "Field", "Path", *pilothouse.__all__}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="the project's folder, created if needed"
    )
    parser.add_argument(
        "--kind",
        type=_kind,
        default="example.com/v1/Site",
        metavar="GROUP/VERSION/KIND",
        help="the kind that the operator reconciles (default: %(default)s)",
    )
    parser.add_argument(
        "--vendor-only",
        action="store_true",
        help="write only FOLDER/vendor, which holds a wheel of this Pilothouse and the versions "
        "of the installed libraries; after an upgrade, delete that folder and use this option",
    )


def perform(options: argparse.Namespace) -> None:
    folder, kind = Path(options.folder), options.kind
    vendor = folder / "vendor"
    try:
        wheel_name, wheel = build_wheel()
    except OSError as error:
        raise StartupError(
            f"Cannot copy Pilothouse's file {error.filename}: {error.strerror}."
        ) from None
    vendored = {vendor / wheel_name: wheel, vendor / "constraints.txt": installed_pins().encode()}

    if options.vendor_only:
        _refuse_existing([vendor], "Delete that folder first.")
        _write(vendored)
        print(f"Wrote {vendor}. Check that requirements.txt names ./vendor/{wheel_name}.")
        return

    rendered = _render(folder, kind, wheel_name)
    _refuse_existing([*rendered, vendor], "Name another folder.")
    _write(rendered | vendored)
    steps = [
        *([] if folder.samefile(".") else [f"cd {quote(folder)}"]),
        "pytest",
        "pilothouse run main.py --local-cluster --apply samples --reload",
    ]
    print(f"Wrote an operator for {kind} to {folder}. Next:\n", *steps, sep="\n  ")


def _render(folder: Path, kind: Kind, wheel_name: str) -> dict[Path, bytes]:
    values = {
        "Kind": kind.kind,
        "kind": kind.kind.lower(),
        "plural": likely_plural(kind),
        "group": kind.group,
        "api_version": kind.api_version,
        "name": default_name([str(folder / "main.py")]),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "wheel": wheel_name,
    }
    return {
        folder / _name_of(template): Template(template.read_text()).substitute(values).encode()
        for template in sorted(_TEMPLATES.rglob("*.tmpl"))
    }


def _refuse_existing(paths: list[Path], advice: str) -> None:
    if taken := [str(path) for path in paths if path.exists() or path.is_symlink()]:
        raise StartupError(
            f"Nothing was written, as this would overwrite {', '.join(taken)}. {advice}"
        )


def _write(files: dict[Path, bytes]) -> None:
    try:
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            with file.open("xb") as opened:
                opened.write(content)
    except OSError as error:
        raise StartupError(f"Cannot write {error.filename}: {error.strerror}.") from None


def _name_of(template: Path) -> str:
    """Return the name of the file that a template produces.

    `dot-` stands for a dot, so that git does not obey the template of a .gitignore.
    """
    return str(template.relative_to(_TEMPLATES).with_suffix("")).replace("dot-", ".")


def _kind(text: str) -> Kind:
    api_version, _, name = text.rpartition("/")
    try:
        kind = Kind(api_version, name)
    except ValueError:
        kind = None
    if not (kind and kind.group and re.fullmatch(r"[A-Z][A-Za-z0-9]{0,50}", name)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like example.com/v1/Site")
    if is_built_in(kind):
        raise argparse.ArgumentTypeError(
            f"the group {kind.group} must be a domain of your own, such as example.com"
        )
    if name in _USED_NAMES or keyword.iskeyword(name):
        raise argparse.ArgumentTypeError(f"the project's code needs the name {name} for itself")
    return kind
