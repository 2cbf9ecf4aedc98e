"""Installs conda packages: `python -m pilothouse.local.download CHANNEL SCRATCH HOME SPEC...`.

A process of its own, so that the solver's memory is given back and Ctrl-C is immediate. It fills
SCRATCH/prefix with files meant to be moved to HOME. An error's cause goes to standard output.
"""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def download(channel: str, scratch: Path, home: Path, specs: list[str]) -> None:
    records = await solve(
        [channel],
        specs,
        gateway=Gateway(cache_dir=scratch / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records,
        scratch / "prefix",
        alternative_target_prefix=home,
        cache_dir=scratch / "packages",
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )


if __name__ == "__main__":
    try:
        asyncio.run(download(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]))
    except Exception as error:  # rattler's errors share no base class
        print(*str(error).split())
        sys.exit(1)
