"""Shortens Django's request log."""

import logging
import re

from core_app.outages import explain, is_outage

_SIGN_IN_LINK = re.compile(r"(?<=/login/link/)[^/\s]+")


class BriefRefusals(logging.Filter):
    """Drops the log lines of client errors other than 403, and all tracebacks but those of bugs.

    The filter also hides the secret in the path of a sign-in link.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        status = getattr(record, "status_code", 500)
        if record.name == "django.request" and status < 500 and status != 403:
            return False  # A page that polls would log the same line forever.
        error, text = record.exc_info[1] if record.exc_info else None, record.getMessage()
        if error is not None and is_outage(error):
            text += f". {explain(error)}"
        if status < 500 or is_outage(error):
            record.exc_info = None
        record.msg, record.args = _SIGN_IN_LINK.sub("…", text), None
        return True
