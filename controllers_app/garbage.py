"""Collect each request's garbage before the next, so that no request pays for a hundred.

Views, serializers and templates form cycles, which hold on to every row that they showed.
"""

import gc


def collect_young(scope: object = None, **_signal: object) -> None:
    """Not in middleware: the new request would survive this, and grow old with all its rows."""
    if scope:  # a request to the ASGI server
        gc.collect(1)  # not the oldest generation, where a manager's long-lived objects are
