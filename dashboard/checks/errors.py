"""Tells errors apart, so that acknowledging a finding does not hide a different error."""

import re

_FRAME = re.compile(r'^ *File ".*", line \d+', re.MULTILINE)
_TYPE = re.compile(r"[\w.]+(?=:|$)")


def kind_of_error(text: str, traceback: str = "") -> str:
    """Return the error's exception type and the line that raised it, as far as they are known."""
    error_type = found[0] if (found := _TYPE.match(text)) else ""
    return " ".join([error_type, *_FRAME.findall(traceback)[-1:]])
