"""The logger for unexpected exceptions that are caught so that the process can keep working."""

import logging

crash_log = logging.getLogger("pilothouse.crash")
