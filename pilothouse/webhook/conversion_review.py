"""Answers ConversionReviews, and makes a record of each."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
from cachetools import TTLCache

from pilothouse.client.client import Client
from pilothouse.handlers.admission import AdmissionRequest
from pilothouse.handlers.calls import Handler
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.kube import codec
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Key, Kind, Object, group_kind, likely_plural
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.crds import CRD
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.records import CONVERT, AdmissionRecord
from pilothouse.reports.text import clip, counted, object_key, summary
from pilothouse.webhook.calls import HandlerPool
from pilothouse.webhook.conversion import Converter
from pilothouse.webhook.records import record_of
from pilothouse.webhook.review import Decision, bad_request

log = logging.getLogger("pilothouse.webhook")

MAX_BYTES = 128 * 1024 * 1024  # A review can hold a whole list of objects.
TIMEOUT = 30  # The API server's timeout, in seconds.
_THREADS = 8
_MOST_FAILURES = 1000
_CRD_KEPT_FOR = 1  # seconds
_CRD_TIMEOUT = 2


@dataclass(frozen=True)
class Failure:
    since: float
    last_at: float
    error: str
    traceback: str


@dataclass
class _Batch:
    uid: str
    api_version: str
    objects: list[Object]
    done: list[Object]
    crd_schemas: dict[Kind, Object] = field(default_factory=dict)
    is_abandoned: bool = False


class ConversionEndpoint:
    def __init__(self, converter: Converter, client: Client) -> None:
        self.converter = converter
        # Keyed by kind, object and target version. An entry stays until that conversion succeeds.
        self.failures: FairTable[tuple[Kind, Key, str], Failure] = FairTable(_MOST_FAILURES)
        self._client = client
        self._schemas: TTLCache[Kind, dict[Kind, Object]] = TTLCache(256, _CRD_KEPT_FOR)
        self._pool = HandlerPool(client, _THREADS)
        self._handler = Handler(self._convert_all)

    async def answer(self, body: bytes) -> tuple[bytes, AdmissionRecord]:
        batch, started_at = _parse(body), time.time()
        error = await self._run(batch)
        done = list(batch.done)
        for obj in batch.objects[: len(done)] if self.failures else ():
            self.failures.pop((Kind.of(obj), _key(obj), batch.api_version))
        response: Object = {"uid": batch.uid, "result": {"status": "Success"}}
        about = batch.objects[0 if error is None else min(len(done), len(batch.objects) - 1)]
        if error is not None:
            message = self._record_failure(about, batch.api_version, error)
            response["result"] = {"status": "Failure", "message": message}
        else:
            response["convertedObjects"] = done
            origins = " and ".join(sorted({Kind.of(obj).version for obj in batch.objects}))
            target = batch.api_version.rpartition("/")[2]
            message = f"Converted {counted(len(done), 'object')} from {origins} to {target}"
        review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"}
        has_failed = error is not None
        record = _record(about, has_failed or len(done) == 1, not has_failed, message, started_at)
        return orjson.dumps(review | {"response": response}), record

    async def _run(self, batch: _Batch) -> BaseException | None:
        """Convert on a thread, since a list may hold thousands of objects. Return any error."""
        deadline = asyncio.get_running_loop().time() + TIMEOUT - 1
        batch.crd_schemas = await self._crd_schemas(Kind.of(batch.objects[0]))
        result = await self._pool.call(self._handler, batch, deadline)
        batch.is_abandoned = True  # After a timeout, this ends the thread's loop.
        return result.error

    async def _crd_schemas(self, kind: Kind) -> dict[Kind, Object]:
        """Return each version's schema from the CRD.

        Return an empty dict if classes define every version, or if the CRD cannot be read.
        """
        versions = [each for each in self.converter.kinds if group_kind(each) == group_kind(kind)]
        if all(each in self.converter.class_schemas for each in versions):
            return {}
        hub = versions[0]
        if (schemas := self._schemas.get(hub)) is None:
            schemas = {}
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_CRD_TIMEOUT):
                    crd = await self._client.get(CRD, f"{likely_plural(hub)}.{hub.group}")
                for each in crd["spec"]["versions"]:
                    version = Kind(f"{hub.group}/{each['name']}", hub.kind)
                    schemas[version] = each["schema"]["openAPIV3Schema"]
            self._schemas[hub] = schemas
        return schemas

    def _convert_all(self, batch: _Batch, client: Any) -> None:
        for obj in batch.objects:
            if not batch.is_abandoned:
                batch.done.append(self.converter.convert(obj, batch.api_version, batch.crd_schemas))

    def _record_failure(self, obj: Object, api_version: str, error: BaseException) -> str:
        kind, key, now = Kind.of(obj), _key(obj), time.time()
        earlier = self.failures.pop((kind, key, api_version))
        text, stack = clip(summary(error), 500), user_traceback(error)
        failure = Failure(earlier.since if earlier else now, now, text, stack)
        self.failures.put((kind, key, api_version), failure, owner=(kind, api_version))
        what = (
            f"{kind.kind} {object_key(*key)} from {kind.version} to {api_version.partition('/')[2]}"
        )
        if not earlier or earlier.error != text:
            log.error("Cannot convert %s:\n%s", what, stack.rstrip())
        return f"Cannot convert {what}: {text}"


def _parse(body: bytes) -> _Batch:
    try:
        request = codec.decode(body)["request"]
        objects, api_version = list(request["objects"]), request["desiredAPIVersion"]
        Kind(api_version, Kind.of(objects[0]).kind)
        for obj in objects:
            Kind.of(obj), _key(obj)
        return _Batch(str(request["uid"]), api_version, objects, [])
    except (AttributeError, LookupError, TypeError, ValueError):
        raise bad_request(
            "the body is not a ConversionReview with a uid, a desiredAPIVersion and objects"
        ) from None


def _key(obj: Object) -> Key:
    metadata = obj.get("metadata") or {}
    return clip(str(metadata.get("namespace", "")), 63), clip(str(metadata.get("name", "")), 253)


def _record(
    obj: Object, names_object: bool, succeeded: bool, message: str, started_at: float
) -> AdmissionRecord:
    kind, (namespace, name) = Kind.of(obj), _key(obj) if names_object else ("", "")
    request: AdmissionRequest = AdmissionRequest(
        operation=CONVERT, object={}, name=name, namespace=namespace
    )
    took = time.time() - started_at
    record = record_of(CONVERT_PATH, kind, request, Decision(), started_at, took)
    code = 200 if succeeded else 500
    return record | {"allowed": succeeded, "code": code, "message": clip(message)}
