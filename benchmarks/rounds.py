"""Medians over interleaved rounds, since a shared machine's speed drifts from minute to minute."""

import argparse
import asyncio
import statistics
import sys
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeAlias

Figures: TypeAlias = dict[str, float]
Measure: TypeAlias = Callable[[str], Coroutine[Any, Any, Figures]]


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    return parser


def interleaved(
    contenders: Iterable[str], measure: Measure, rounds: int
) -> dict[str, list[Figures]]:
    """Return each contender's figures for each round, and print them to standard error."""
    runs: dict[str, list[Figures]] = {contender: [] for contender in contenders}
    for _ in range(rounds):
        for contender, taken in runs.items():
            taken.append(asyncio.run(measure(contender)))
            shown = ", ".join(f"{name} {figure:.1f}" for name, figure in taken[-1].items())
            print(f"{contender}: {shown}", file=sys.stderr, flush=True)
    return runs


def medians(contenders: Iterable[str], measure: Measure, rounds: int) -> dict[str, Figures]:
    runs = interleaved(contenders, measure, rounds)
    return {contender: median_figures(taken) for contender, taken in runs.items()}


def median_figures(taken: Sequence[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in taken) for name in taken[0]}
