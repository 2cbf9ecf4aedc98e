"""How fast one Celery worker stores records that come through Redis, and its cost when idle."""

import time

from benchmarks.site import Site, cpu_seconds, options, site

LOAD = 3000  # whole batches of each kind
BACKLOG = 10_000  # enough that the worker never waits, and well within the buffer
IDLE_SECONDS = 15


def idle_share(running: Site) -> float:
    """Of a core, with only snapshots to store."""
    before, started = cpu_seconds(running.worker), time.monotonic()
    while (elapsed := time.monotonic() - started) < IDLE_SECONDS:
        running.feeder.ship()
        time.sleep(0.25)
    return (cpu_seconds(running.worker) - before) / elapsed


def flood(running: Site, count: int) -> tuple[float, float]:
    """The seconds, and the worker's CPU seconds, until the database has that many more records."""
    feeder = running.feeder
    loads = [feeder.records(min(left, LOAD)) for left in range(count, 0, -LOAD)]
    stored = feeder.ever_stored()
    before, started = cpu_seconds(running.worker), time.monotonic()
    for load in loads:
        feeder.ship(load)
        feeder.drain(leaving=BACKLOG)
    feeder.drain()
    taken = time.monotonic() - started, cpu_seconds(running.worker) - before
    if (arrived := feeder.ever_stored() - stored) != count:
        raise RuntimeError(f"{count} records were sent, but {arrived} were stored.")
    return taken


def main() -> None:
    parser = options(__doc__, records=0)
    parser.add_argument("--send", type=int, default=100_000, help="default: %(default)s records")
    chosen = parser.parse_args()
    with site(chosen.database, chosen.records, chosen.keep) as running:
        start_up = cpu_seconds(running.worker)
        seconds, cpu = flood(running, chosen.send)
        figures = {
            "Records a second": f"{chosen.send / seconds:,.0f}",
            "Records a second of the worker's CPU": f"{chosen.send / cpu:,.0f}",
            "Resident memory afterwards": f"{running.worker.memory_info().rss / 2**20:.0f} MiB",
            "CPU to start": f"{start_up:.1f} s",
        }
        if chosen.records:
            figures["Reconciles held afterwards"] = f"{running.feeder.held():,}"
        else:  # or it may be pruning
            figures["CPU when idle"] = f"{idle_share(running):.1%} of a core"
    print(f"| One worker, {chosen.database}, {chosen.records:,} reconciles stored before | |")
    print("|---|--:|")
    for name, figure in figures.items():
        print(f"| {name} | {figure} |")


if __name__ == "__main__":
    main()
