"""Reconciles one object of an Ansible operator: its finalizer, its playbook and its status."""

import asyncio
import atexit
import logging
import os
import shutil
import tempfile
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pilothouse.ansible import status
from pilothouse.ansible.events import Job
from pilothouse.ansible.locations import Locations
from pilothouse.ansible.options import VERBOSITIES, whole_number
from pilothouse.ansible.owner import Owner
from pilothouse.ansible.playbook import play
from pilothouse.ansible.proxy import Proxy
from pilothouse.ansible.report import Report
from pilothouse.ansible.variables import object_variables
from pilothouse.ansible.watches_file import Finalizer, WatchesEntry
from pilothouse.client.client import Client
from pilothouse.client.run_context import RunContext
from pilothouse.handlers.reconcile import Request, Requeue
from pilothouse.inputs.durations import parse_go_duration
from pilothouse.kube.errors import ApiError, NoStatusSubresource, NotFound
from pilothouse.kube.kind import Object, is_terminating

log = logging.getLogger("pilothouse.ansible")

ANNOTATIONS = "ansible.sdk.operatorframework.io"


class PlaybookFailed(Exception):
    """A task failed and was neither ignored nor rescued, or Ansible did not finish."""


@dataclass(frozen=True)
class AnsibleReconciler:
    entry: WatchesEntry
    locations: Locations
    verbosity: int

    async def __call__(self, request: Request, client: Client) -> Requeue | None:
        entry, run = self.entry, RunContext.current()
        assert run is not None
        artifacts = artifacts_folder(run.field_manager, request)
        try:
            obj = await client.get(entry.kind, request.name, request.namespace)
        except NotFound:
            await asyncio.to_thread(shutil.rmtree, artifacts, ignore_errors=True)
            raise
        metadata, finalizer = obj["metadata"], entry.finalizer
        finalizing = is_terminating(obj)
        has_finalizer = finalizer is not None and finalizer.name in metadata.get("finalizers", ())
        is_selected = entry.selector.matches(metadata.get("labels") or {})
        if (finalizing and not has_finalizer) or not is_selected:
            run.period = None
            return None

        await self._read_period(run, obj)
        if finalizer:
            obj = await client.add_finalizer(obj, finalizer.name)
        obj = await self._write_status(run, obj, status.started())
        if is_terminating(obj) != finalizing:
            return None  # The deletion has just begun, and that has queued another run.
        try:
            report = await self._play(run, obj, finalizer if finalizing else None, artifacts)
        except OSError:
            await self._write_failure(
                run, obj, status.could_not_run("Unable to run reconciliation")
            )
            raise
        return await self._finish(run, obj, report, artifacts)

    async def _read_period(self, run: RunContext, obj: Object) -> None:
        if (text := _annotation(obj, "reconcile-period")) is None:
            return
        try:
            period = parse_go_duration(text)
        except ValueError as error:
            message = f"Unable to parse the annotation {ANNOTATIONS}/reconcile-period: {error}"
            await self._write_failure(run, obj, status.could_not_run(message))
            raise ValueError(message) from None
        run.period = period if period > 0 else None

    async def _play(
        self, run: RunContext, obj: Object, finalizer: Finalizer | None, artifacts: Path
    ) -> Report:
        """Run the playbook or role, or that of `finalizer` if one is given."""
        entry = self.entry
        content = finalizer.content if finalizer else entry.content
        kind, metadata = entry.kind, obj["metadata"]
        namespace, name = metadata.get("namespace", ""), metadata["name"]
        async with Proxy(run, Owner(entry, obj)) as proxy:
            job: Job = {
                "playbook": None if content.role else str(content.path),
                "role": content.role,
                "object_variables": object_variables(entry, obj),
                "mark_unsafe": entry.mark_unsafe,
                "own_variables": entry.vars | (finalizer.vars if finalizer else {}),
                "kubeconfig": proxy.kubeconfig,
                "folder_parts": [kind.group, kind.version, kind.kind, namespace, name],
                "artifacts": str(artifacts),
                "max_artifacts": _number(
                    obj, "max-runner-artifacts", range(10**9), entry.max_runner_artifacts
                ),
                "verbosity": _number(obj, "verbosity", VERBOSITIES, self.verbosity),
                "full_output": os.environ.get("ANSIBLE_DEBUG_LOGS", "").lower() in ("true", "1"),
            }
            report = Report(run.journal)
            async with aclosing(play(job, content, self.locations)) as events:
                async for event in events:
                    report.add(event)
                    if report.requeue_after is not None:
                        break
        return report

    async def _finish(
        self, run: RunContext, obj: Object, report: Report, artifacts: Path
    ) -> Requeue | None:
        """Act on the playbook's result: requeue, write the status, or remove the finalizer."""
        if report.requeue_after is not None:
            return _requeue(run, report.requeue_after)
        result = report.result
        if result is None or not report.succeeded:
            log.info("Ansible's whole output is in %s", artifacts)
            message = report.message
            changes = status.failed(message, result) if result else status.could_not_run(message)
            await self._write_failure(run, obj, changes)
            raise PlaybookFailed(report.error)
        if not is_terminating(obj):
            await self._write_status(run, obj, status.succeeded(result))
            return None
        assert self.entry.finalizer is not None
        obj = await run.client.remove_finalizer(obj, self.entry.finalizer.name)
        if set(obj["metadata"].get("finalizers", ())) - {self.entry.finalizer.name}:
            with suppress(NotFound):
                await self._write_status(run, obj, status.succeeded(result))
        return None

    async def _write_status(self, run: RunContext, obj: Object, changes: list[Object]) -> Object:
        if not self.entry.manage_status:
            return obj
        try:
            return await status.write_conditions(run, obj, changes)
        except NoStatusSubresource as error:
            raise NoStatusSubresource(f"{error} Or set `manageStatus: false` for it.") from None

    async def _write_failure(self, run: RunContext, obj: Object, changes: list[Object]) -> None:
        """Write a failure to the status.

        If this write fails too, its error is only logged, so that it does not hide the first
        failure.
        """
        try:
            await self._write_status(run, obj, changes)
        except ApiError as error:
            log.warning("The failure could not be written to the status: %s", error)


def _requeue(run: RunContext, text: str) -> Requeue | None:
    try:
        after = parse_go_duration(text)
    except ValueError as error:
        raise PlaybookFailed(f"Unable to parse the time of requeue_after: {error}") from None
    run.period = None
    return Requeue(after) if after > 0 else None


def _annotation(obj: Object, name: str) -> str | None:
    annotations: dict[str, str] = obj["metadata"].get("annotations") or {}
    return annotations.get(f"{ANNOTATIONS}/{name}")


def _number(obj: Object, annotation: str, allowed: range, default: int) -> int:
    number = whole_number(f"{ANNOTATIONS}/{annotation}", _annotation(obj, annotation), allowed)
    return default if number is None else number


@cache
def _root() -> Path:
    # The path is random, because artifacts hold whole objects and the parent folder is shared.
    root = Path(tempfile.mkdtemp(prefix="pilothouse-ansible-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def artifacts_folder(field_manager: str, request: Request) -> Path:
    """Return the folder of an object's artifacts. It lasts as long as the object or the process."""
    # A job that cleans up old temporary files may have removed the root folder.
    _root().mkdir(mode=0o700, exist_ok=True)
    return _root() / field_manager / (request.namespace or "") / request.name
