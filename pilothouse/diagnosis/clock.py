"""The clock of all detectors. They read the time only from it, so that tests can replace it."""

import asyncio
import time


class Clock:
    def now(self) -> float:
        return time.time()

    def since(self, timestamp: float) -> float:
        """Return the seconds since a Unix timestamp. Use this, and do not subtract from `now`."""
        return self.now() - timestamp

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
