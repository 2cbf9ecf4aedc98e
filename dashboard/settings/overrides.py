"""The Python file that PILOTHOUSE_SETTINGS names."""

import traceback
from collections.abc import Mapping
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def read(path: str, settings: Mapping[str, object]) -> dict[str, object]:
    """Run the file with the settings as its globals, and return them as it leaves them."""
    if not path:
        return {}
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise ImproperlyConfigured(
            f"PILOTHOUSE_SETTINGS names {path}, which cannot be read: {error.strerror}."
        ) from None
    names = {**_upper(settings), "__file__": path, "__name__": "pilothouse_settings"}
    try:
        exec(compile(source, path, "exec"), names)
    except (Exception, SystemExit) as error:
        # The error's own words may quote the file, which may hold a secret.
        raise ImproperlyConfigured(
            f"PILOTHOUSE_SETTINGS names {path}, which raised {type(error).__name__}"
            f"{_place(error, path)}."
        ) from None
    return _upper(names)


def _upper(names: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in names.items() if name.isupper() and name[0] != "_"}


def _place(error: BaseException, path: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)  # a SyntaxError has no frame
    return f" at line {line}" if line else ""
