"""What a manager has read from another operator's metrics page. None stands for unknown."""

from typing import Literal, TypedDict


class Figures(TypedDict):
    """Of a controller's reconciles, or of a webhook path's requests."""

    name: str
    # These counters go on across the operator's restarts.
    total: int | None
    errors: int | None  # a plain work queue does not count them
    requeues: int | None
    # These cover the last `window` seconds.
    window: float
    recent: int | None
    recent_errors: int | None
    mean_ms: float | None
    p95_at_most_ms: float | None  # the upper bound of the histogram's bucket
    # These are as of the last reading.
    queue_depth: int | None
    active: int | None
    workers: int | None
    longest_running: float | None  # seconds


class ScrapeStatus(TypedDict):
    name: str  # the operator's
    url: str  # without its query
    state: Literal["starting", "running", "offline"]
    detail: str
    read_at: float | None
    restarts: int
    restarted_at: float | None  # when the last one was noticed
    controllers: list[Figures]  # empty unless it is running
    webhooks: list[Figures]
