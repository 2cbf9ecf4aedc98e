"""The log of exceptions that were caught only so that everything else can go on."""

import logging

crash_log = logging.getLogger("pilothouse.crash")
