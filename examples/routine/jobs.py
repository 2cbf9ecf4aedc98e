"""The controller: it starts a Routine's Jobs on time, and removes old ones."""

from contextlib import suppress
from datetime import timedelta

from pilothouse import AlreadyExists, Client, Kind, Object, Request, Requeue, now

from .api import Routine

Job = Kind("batch/v1", "Job")
OURS = {"app.kubernetes.io/managed-by": "routine"}


def by_state(job: Object) -> list[str]:
    """Return a Job's keys in the index `state`, such as `<the owner's uid>/running`."""
    conditions = job.get("status", {}).get("conditions", [])
    true = {each["type"] for each in conditions if each["status"] == "True"}
    state = "finished" if true & {"Complete", "Failed"} else "running"
    return [f"{owner['uid']}/{state}" for owner in job["metadata"].get("ownerReferences", [])]


async def jobs_of(routine: Routine, state: str, client: Client) -> list[Object]:
    index = "state", f"{routine.metadata.uid}/{state}"
    return await client.list(Job, routine.metadata.namespace, labels=OURS, index=index)


async def reconcile(request: Request, client: Client) -> Requeue | None:
    routine = await client.get(Routine, request.name, request.namespace)
    spec, status = routine.spec, routine.status

    finished = await jobs_of(routine, "finished", client)
    for job in finished[: max(len(finished) - spec.keep, 0)]:
        await client.delete(job)

    every = timedelta(minutes=spec.every_minutes)
    is_due = status.last_start is None or status.last_start + every <= now()
    if is_due and not spec.suspended and not await jobs_of(routine, "running", client):
        status.started += 1
        # An earlier run may have created the Job, and then failed before it wrote the status.
        with suppress(AlreadyExists):
            await client.create(make_job(routine, status.started), owner=routine)
        status.last_start = now()

    status.running = len(await jobs_of(routine, "running", client))
    await client.patch_status(routine, status)
    if status.running or spec.suspended or status.last_start is None:
        return None  # The Job's end, or an edit, triggers the next run.
    return Requeue(after=max(status.last_start + every - now(), timedelta()))


def make_job(routine: Routine, number: int) -> Object:
    spec, metadata = routine.spec, routine.metadata
    container = {"name": "task", "image": spec.image, "command": spec.command}
    job = {
        "activeDeadlineSeconds": 60 * (spec.timeout_minutes or spec.every_minutes),
        "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
    }
    return Job.new(f"{metadata.name}-{number:08}", metadata.namespace, labels=OURS, spec=job)
