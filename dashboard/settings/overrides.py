"""Applies the Python settings file that PILOTHOUSE_SETTINGS names."""

import math
import traceback
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from django.conf import global_settings
from django.core.exceptions import ImproperlyConfigured

# Sample values that give the expected type where a setting has no default, or accepts more than its
# default's type.
_EXAMPLES = {"OIDC_RP_SCOPES": "", "OIDC_TOKEN_USE_BASIC_AUTH": True}
_EXAMPLES |= {"OIDC_TIMEOUT": 5.0, "ANSWER_WAIT": 2.0}
_LONGEST = timedelta(days=36_525)  # A much longer time would overflow a date.


def read(path: str, settings: Mapping[str, object]) -> dict[str, object]:
    """Run the file with the settings as its globals, and return the settings that result."""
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
        # The error's message is left out, because it may quote a secret from the file.
        raise ImproperlyConfigured(
            f"PILOTHOUSE_SETTINGS names {path}, which raised {type(error).__name__}"
            f"{_place(error, path)}."
        ) from None
    defaults = {**vars(global_settings), **settings, **_EXAMPLES}
    for name, value in _upper(names).items():
        is_changed = name not in settings or value is not settings[name]
        if is_changed and (expected := _expected(name, value, defaults.get(name))):
            raise ImproperlyConfigured(
                f"PILOTHOUSE_SETTINGS names {path}, in which {name} must be {expected}."
            )
    return _upper(names)


def _expected(name: str, value: object, default: object) -> str:
    """Describe the value that the setting needs, or return "" if this value will do."""
    is_djangos = hasattr(global_settings, name)
    match default:
        case bool() if name == "OIDC_VERIFY_SSL":
            fits, expected = isinstance(value, bool | str), "True, False or a file's name"
        case bool():
            fits, expected = value in (True, False, None), "True or False"
        case int() if is_djangos:  # None lifts several of Django's limits.
            fits, expected = isinstance(value, int | float | None), "a number"
        case int():
            fits, expected = isinstance(value, int) and value > 0, "a whole number above 0"
        case float():
            fits = isinstance(value, int | float) and 0 < value < math.inf
            expected = "a number above 0"
        case timedelta():
            fits = isinstance(value, timedelta) and timedelta(0) < value <= _LONGEST
            expected = "a timedelta above 0, and of 100 years at most"
        case list() | tuple():
            fits, expected = isinstance(value, list | tuple), "a list"
        case dict():
            fits, expected = isinstance(value, dict), "a dict"
        case Path():
            fits, expected = isinstance(value, Path), "a pathlib.Path"
        case str() if not is_djangos:  # Django's string settings also accept None, paths and more.
            fits, expected = isinstance(value, str), "a string"
        case _:
            return ""
    return "" if fits else expected


def _upper(names: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in names.items() if name.isupper() and name[0] != "_"}


def _place(error: BaseException, path: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)  # A SyntaxError has no frame.
    return f" at line {line}" if line else ""
