"""Each contender converges the same existing objects, on an API server of its own."""

import asyncio
import statistics
import time
from functools import partial

from benchmarks import rounds, runners
from benchmarks.arena import Arena, arena
from benchmarks.runners import MIB

EDITS = 100

NAMES = {
    "floor": "A bare aiohttp loop (the floor)",
    "pilothouse": "Pilothouse",
    "pilothouse-filtered": "Pilothouse, `when=generation_changed`",
    "pilothouse-alone": "Pilothouse, `--no-dashboard`",
    "kopf": "kopf, `on.create` and `on.update`",
    "kopf-event": "kopf, `on.event`",
    "kopf-tuned": "kopf tuned, `on.create` and `on.update`",
    "kopf-tuned-event": "kopf tuned, `on.event`",
    "hosted-kopf": "kopf, `on.create` and `on.update`, under Pilothouse",
}
ROW = (
    "| {name} | {first:.1f} s | {converge:.1f} s ({converge_ratio:.1f}x) | {cpu:.1f} s "
    "| {work:.1f} s ({work_ratio:.1f}x) | {memory:.0f} MiB | {edit:.1f} ms | {records:,.0f} |"
)


def command(contender: str, field: Arena) -> list[object]:
    if contender.startswith("pilothouse"):
        setup = "setup_with_filter" if "filtered" in contender else "setup"
        return runners.pilothouse(field, setup=setup, dashboard="alone" not in contender)
    if contender == "hosted-kopf":
        return runners.kopf_under_pilothouse(field)
    return runners.floor() if contender == "floor" else runners.kopf(contender)


async def race(contender: str, objects: int) -> rounds.Figures:
    async with arena(objects) as field:
        with runners.launched(field, command(contender, field), {"STYLE": contender}) as tree:
            await field.until(lambda: bool(field.converged))
            figures = {"first": time.monotonic() - tree.launched_at, "start_up": tree.cpu()}
            await field.until(lambda: len(field.converged) == objects)
            figures["converge"] = time.monotonic() - tree.launched_at
            await tree.until_idle()  # the runs that the status writes cause count too
            stores = contender in ("pilothouse", "pilothouse-filtered", "hosted-kopf")
            figures["records"] = await runners.all_stored(field) if stores else 0
            figures |= {"cpu": tree.cpu(), "memory": tree.peak / MIB}
            figures["work"] = figures["cpu"] - figures["start_up"]
            # kopf keeps each object's worker for 5 s.
            await asyncio.sleep(6 if "kopf" in contender else 1)
            latencies = [await field.edit_to_status(n % objects) for n in range(EDITS)]
    return figures | {"edit": statistics.median(latencies) * 1000}


def with_ratios(figures: rounds.Figures, floor: rounds.Figures) -> rounds.Figures:
    """Add the ratios to the bare loop of the same round, which cancel the machine's drift."""
    return figures | {f"{name}_ratio": figures[name] / floor[name] for name in ("converge", "work")}


def main() -> None:
    parser = rounds.options(__doc__)
    parser.add_argument("--objects", type=int, default=5000)
    parser.add_argument("--only", choices=NAMES, action="append")
    options = parser.parse_args()
    measure = partial(race, objects=options.objects)
    runs = rounds.interleaved(["floor", *(options.only or NAMES)], measure, options.rounds)

    print(
        "| | First status | Converged | CPU | CPU of the work | Memory | Edit to status | Records |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for contender, taken in runs.items():
        figures = rounds.median_figures(list(map(with_ratios, taken, runs["floor"])))
        print(ROW.format(name=NAMES[contender], **figures))


if __name__ == "__main__":
    main()
