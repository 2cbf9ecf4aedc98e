"""Tells one error from another, so that an acknowledgement does not cover a new one."""

import re

_FRAME = re.compile(r'^ *File ".*", line \d+', re.MULTILINE)
_TYPE = re.compile(r"[\w.]+(?=:|$)")


def kind_of_error(text: str, traceback: str = "") -> str:
    """Return the error's exception type and the line that raised it, as far as they are known."""
    error_type = found[0] if (found := _TYPE.match(text)) else ""
    return " ".join([error_type, *_FRAME.findall(traceback)[-1:]])
