"""Times a plan of objects that all need a child and a status, and then the real run."""

import asyncio
import time
from functools import partial

from benchmarks import rounds, runners
from benchmarks.arena import Arena, arena, gadget, in_parallel
from benchmarks.runners import MIB

WOULD_CHANGE = 3


async def plan_and_run(field: Arena, objects: int, generation: int) -> rounds.Figures:
    run = runners.pilothouse(field, file="with_secrets.py", setup="with_children", dashboard=False)
    program, _, operator, *_ = run
    with runners.launched(field, [program, "plan", operator], {}) as tree:
        if await asyncio.to_thread(tree.process.wait) != WOULD_CHANGE:
            raise SystemExit("The plan did not find the changes.")
        figures = {"plan": time.monotonic() - tree.launched_at, "memory": tree.peak / MIB}
    with runners.launched(field, run, {}) as tree:
        await field.until(lambda: [*field.converged.values()].count(generation) == objects)
        return figures | {"run": time.monotonic() - tree.launched_at}


async def measure(children: str, objects: int) -> rounds.Figures:
    async with arena(objects) as field:
        figures = await plan_and_run(field, objects, generation=1)
        if children == "created":
            return figures
        edit = {"spec": {"parts": {"extra": 1}}}
        await in_parallel(range(objects), lambda number: field.client.patch(gadget(number), edit))
        return await plan_and_run(field, objects, generation=2)


def main() -> None:
    parser = rounds.options(__doc__)
    parser.add_argument("--objects", type=int, default=5000)
    options = parser.parse_args()
    measured = partial(measure, objects=options.objects)
    for children, each in rounds.medians(("created", "changed"), measured, options.rounds).items():
        print(
            f"Every child is {children}: the plan took {each['plan']:.1f} s and "
            f"{each['memory']:.0f} MiB, and the run took {each['run']:.1f} s."
        )


if __name__ == "__main__":
    main()
