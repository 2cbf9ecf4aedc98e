"""Keeps Django's log of requests to one line for whatever is not a fault of ours."""

import logging
import re

from core_app.outages import explain, is_outage

_SIGN_IN_LINK = re.compile(r"(?<=/login/link/)[^/\s]+")


class BriefRefusals(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        status = getattr(record, "status_code", 500)
        if record.name == "django.request" and status < 500 and status != 403:
            return False  # a page that polls would repeat it for ever
        error, text = record.exc_info[1] if record.exc_info else None, record.getMessage()
        if error and is_outage(error):
            text += f". {explain(error)}"
        if status < 500 or is_outage(error):
            record.exc_info = None
        record.msg, record.args = _SIGN_IN_LINK.sub("…", text), None
        return True
