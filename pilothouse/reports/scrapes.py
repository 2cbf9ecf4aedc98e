"""What a manager has read from another operator's metrics page. None means unknown."""

from typing import Literal, TypedDict


class Figures(TypedDict):
    """The metrics of one controller's reconciles, or of one webhook path's requests."""

    name: str
    # These counters keep increasing when the operator restarts.
    total: int | None
    errors: int | None  # None for a plain work queue, which does not count errors.
    requeues: int | None
    # These cover the last `window` seconds.
    window: float
    recent: int | None
    recent_errors: int | None
    mean_ms: float | None
    p95_at_most_ms: float | None  # The upper bound of the histogram's bucket.
    # These come from the latest scrape.
    queue_depth: int | None
    active: int | None
    workers: int | None
    longest_running: float | None  # seconds


class ScrapeStatus(TypedDict):
    name: str  # The operator's name.
    url: str  # The URL, without its query string.
    state: Literal["starting", "running", "offline"]
    detail: str
    read_at: float | None
    restarts: int
    restarted_at: float | None  # When the latest restart was noticed.
    controllers: list[Figures]  # Empty unless the state is "running".
    webhooks: list[Figures]
