"""Medians over interleaved rounds, since a shared machine's speed drifts from minute to minute."""

import argparse
import asyncio
import statistics
import sys
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeAlias

Figures: TypeAlias = dict[str, float]


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    return parser


def medians(
    contenders: Iterable[str], measure: Callable[[str], Coroutine[Any, Any, Figures]], rounds: int
) -> dict[str, Figures]:
    """Each run's own figures go to standard error."""
    runs: dict[str, list[Figures]] = {contender: [] for contender in contenders}
    for _ in range(rounds):
        for contender, taken in runs.items():
            taken.append(asyncio.run(measure(contender)))
            shown = ", ".join(f"{name} {figure:.1f}" for name, figure in taken[-1].items())
            print(f"{contender}: {shown}", file=sys.stderr, flush=True)
    return {
        contender: {name: statistics.median(run[name] for run in taken) for name in taken[0]}
        for contender, taken in runs.items()
    }
