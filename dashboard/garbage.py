"""When Python's cycle collector runs."""

import gc


def collect_less_often() -> None:
    """Imports, reconciles and batches make few cycles, so every 700 objects only costs time."""
    gc.set_threshold(20_000)


def collect_before_request(scope: object = None, **_signal: object) -> None:
    """Views and templates form cycles that hold their rows. No request should pay for a hundred.

    Not in middleware: the new request would survive this, and grow old with all its rows.
    """
    if scope:  # a request to the ASGI server
        gc.collect(1)  # not the oldest generation, where a manager's long-lived objects are
