"""How long to wait before trying again."""

import random

from pilothouse.kube.errors import ApiError


def backoff(failures: int, first: float, longest: float) -> float:
    """The wait after this many failures in a row: `first`, doubling up to `longest`."""
    return min(first * 2.0 ** min(failures - 1, 60), longest)


def retry_delay(error: Exception, failures: int) -> float:
    """Ask again soon for what a person can mend at any moment; spare a struggling server."""
    struggling = (
        isinstance(error, ApiError)
        and type(error) is ApiError
        and (error.code == 429 or error.code >= 500)
    )
    delay = backoff(failures, 0.1, 30 if struggling else 4) * random.uniform(1, 1.25)
    return max(delay, getattr(error, "retry_after", None) or 0)
