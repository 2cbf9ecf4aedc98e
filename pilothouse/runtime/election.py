"""Leader election on a Lease, compatible with client-go's."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum

from pilothouse.kube.api import Api
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.errors import AlreadyExists, ApiError, NotFound, StaleObject
from pilothouse.kube.kind import Kind, Object

log = logging.getLogger("pilothouse.election")

LEASE = Kind("coordination.k8s.io/v1", "Lease")
_LEASES = APIResource(LEASE, "leases", namespaced=True, has_status=False)


@dataclass(frozen=True)
class LeaseTimings:
    duration: int = 15
    renew_deadline: float = 10
    retry_period: float = 2
    clock: Callable[[], float] = time.monotonic  # Times the Lease and the renew deadline.


class _State(Enum):
    READING = "Reading the Lease {lease}"
    LEADING = "Leading, with the Lease {lease}"
    HELD_BY_ANOTHER = "Standing by: {about} holds the Lease"
    LAPSED = "Standing by: the Lease could not be renewed in time"
    FAILING = "Cannot use the Lease {lease}: {about}"


@dataclass(eq=False)
class Election:
    """Competes for the Lease, even after losing it, as a manager in a web process cannot exit."""

    api: Api
    namespace: str
    name: str
    identity: str
    timings: LeaseTimings
    on_change: Callable[[], None]

    def __post_init__(self) -> None:
        self.takeovers = 0  # Renewing a Lease that lapsed but is still ours does not count.
        self._state, self._about = _State.READING, ""  # `_about` is the holder or the error.
        self._lease: Object | None = None
        self._seen_at = 0.0
        self._leads_until = 0.0
        self._expiry: asyncio.TimerHandle | None = None

    def is_leader(self) -> bool:
        return self.timings.clock() < self._leads_until

    @property
    def uid(self) -> str:
        return str(self._lease["metadata"]["uid"]) if self._lease else ""

    @property
    def detail(self) -> str:
        """Why this manager does not lead, as far as that is known yet."""
        return "" if self._state is _State.LEADING else self._describe(self._state, self._about)

    async def run(self) -> None:
        while True:
            # We count from before the request, so our lead ends before others see the Lease expire.
            began = self.timings.clock()
            try:
                if await self._acquire_or_renew():
                    self._lead(began + self.timings.renew_deadline)
            except (StaleObject, AlreadyExists):
                pass  # Another candidate was quicker.
            except ApiError as error:
                self._stand_by(_State.FAILING, str(error))
            jitter = 1 if self.is_leader() else random.uniform(1, 2.2)
            await asyncio.sleep(self.timings.retry_period * jitter)

    async def release(self) -> None:
        """Let a standby take over at once. Call it only when no run can write any more."""
        if self._expiry:
            self._expiry.cancel()
        self._leads_until = 0
        if self._lease is None:
            return
        try:
            try:
                await self._clear_holder()
            except StaleObject:  # Our last renewal was cancelled, but was stored anyway.
                await self._clear_holder()
        except ApiError as error:
            log.warning("Could not release the Lease: %s", error)

    async def _clear_holder(self) -> None:
        lease = await self._request("GET")
        if lease["spec"].get("holderIdentity") == self.identity:
            lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _now()}
            await self._request("PUT", lease)

    async def _acquire_or_renew(self) -> bool:
        try:
            lease = await self._request("GET")
        except NotFound:
            lease = None
        # Only our own clock is trusted: a Lease lives for its duration after we saw it change.
        if lease and (self._lease is None or lease.get("spec") != self._lease.get("spec")):
            self._lease, self._seen_at = lease, self.timings.clock()
        # A deleted Lease is judged as last seen, since its holder does not know yet.
        spec = (self._lease or {}).get("spec") or {}
        holder = spec.get("holderIdentity")
        is_ours = holder == self.identity
        expires_at = self._seen_at + (spec.get("leaseDurationSeconds") or 0)
        if holder and not is_ours and self.timings.clock() < expires_at:
            self._leads_until = 0
            self._stand_by(_State.HELD_BY_ANOTHER, holder)
            return False

        now = _now()
        body = lease or LEASE.new(self.name, self.namespace)
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.timings.duration,
            "acquireTime": spec.get("acquireTime") if is_ours else now,
            "renewTime": now,
            "leaseTransitions": spec.get("leaseTransitions", -1) + (not is_ours),
        }
        self._lease = await self._request("PUT" if lease else "POST", {**body, "spec": claim})
        self._seen_at = self.timings.clock()
        self.takeovers += not is_ours
        return True

    async def _request(self, method: str, body: Object | None = None) -> Object:
        path = _LEASES.path(self.namespace, None if method == "POST" else self.name)
        timeout = max(self.timings.renew_deadline / 2, 1)
        _, lease = await self.api.transport.request(method, path, body, timeout=timeout)
        return dict(lease)

    def _lead(self, until: float) -> None:
        if self._expiry:
            self._expiry.cancel()
        if not self.is_leader():
            self._lapse()  # A blocked event loop may have kept the timer from firing.
            log.info("%s", self._describe(_State.LEADING))
        self._leads_until, self._state = until, _State.LEADING
        self._expiry = asyncio.get_running_loop().call_later(
            until - self.timings.clock(), self._lapse
        )
        self.on_change()

    def _lapse(self) -> None:
        self._leads_until = 0
        if self._state is _State.LEADING:
            self._stand_by(_State.LAPSED)

    def _stand_by(self, state: _State, about: str = "") -> None:
        if self.is_leader():
            log.warning("%s", self._describe(state, about))
        elif (state, about) != (self._state, self._about):
            log.info("%s", self._describe(state, about))
            self._state, self._about = state, about
            self.on_change()

    def _describe(self, state: _State, about: str = "") -> str:
        return state.value.format(lease=f"{self.namespace}/{self.name}", about=about)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
