"""Installs conda packages: `python -m pilothouse.local.download CHANNEL SCRATCH HOME SPEC...`.

It runs as a separate process, so that the solver's memory is released and Ctrl-C works at once. It
installs into SCRATCH/prefix, which the caller then moves to HOME. On failure, it prints the cause
to standard output.
"""

import asyncio
import os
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


def main(channel: str, scratch: str, home: str, *specs: str) -> int:
    try:
        asyncio.run(download(channel, Path(scratch), Path(home), list(specs)))
    except Exception as error:  # rattler's errors have no common base class.
        print(*str(error).split(), flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # This skips Python's shutdown. rattler's threads cannot be stopped, and one that calls into
    # Python during the shutdown aborts the process, even after a complete download.
    os._exit(main(*sys.argv[1:]))
