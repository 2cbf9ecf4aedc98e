"""Builds the error that ends the process when kopf stops. This module does not import kopf."""

from pilothouse.handlers.tracebacks import direct_cause, user_traceback
from pilothouse.inputs.errors import StartupError


def stopped_by(error: BaseException | None) -> StartupError:
    reason = "Its log says why." if error is None else user_traceback(direct_cause(error)).rstrip()
    return StartupError(f"kopf has stopped:\n{reason}")
