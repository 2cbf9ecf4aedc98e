"""Makes sure that handlers see an edit which is made during a pause, in the middle of a change.

kopf calls each handler once for a change, and then marks the object's latest state as handled. The
handlers that ran before the pause would never see the edit. So this module notes the state that
they saw, and marks that state as handled instead. kopf then treats the edit as the next change.

The note is stored on the object, with kopf's own progress, so that it survives a restart.
"""

import base64
import hashlib
import json
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pilothouse.kopf import internals
from pilothouse.kopf.run import KopfRun

_KEY = "partly-handled-configuration"
# The API server allows 256 KiB of annotations. The rest is left for kopf's own progress.
_MOST_ANNOTATIONS = 240 * 1024


class _Note(NamedTuple):
    seen: Any  # The state that was given to the first handler to finish.
    seen_at: float


def track_partial_handling(
    run: KopfRun, cause: Any, settings: Any, registry: Any, *, is_over: bool
) -> None:
    """Store, apply or remove the note after a pass, by adding to kopf's pending patch."""
    storage, body, patch = settings.persistence.progress_storage, cause.body, cause.patch
    record = storage.fetch(key=_KEY, body=body)
    note = _read(record, cause) if record else None
    is_live = str(cause.reason) in ("create", "update", "resume", "noop")
    if is_over and record:
        storage.purge(key=_KEY, body=body, patch=patch)
        if is_live and note and note.seen != cause.new and run.paused_since(note.seen_at):
            # If the edit undid the change, kopf has left its handlers marked as finished.
            internals.purge_progress(cause, storage, registry)
            settings.persistence.diffbase_storage.store(body=body, patch=patch, essence=note.seen)
        storage.flush()
    elif is_live and not (is_over or note) and _has_finished_a_handler(run):
        record = _record(run, cause)
        if len(json.dumps([dict(body.metadata.annotations), record])) < _MOST_ANNOTATIONS:
            storage.store(key=_KEY, record=record, body=body, patch=patch)
            storage.flush()


def drop_earlier_resume(run: KopfRun, cause: Any, settings: Any, registry: Any) -> bool:
    """Reset the resume handlers that an earlier leader left half done. Return whether it did.

    kopf would skip the handlers that had finished, but this manager may run different code, as
    after a rollback. The reset goes into kopf's patch, which triggers a new pass.
    """
    storage = settings.persistence.progress_storage
    record = str(cause.reason) == "resume" and storage.fetch(key=_KEY, body=cause.body)
    note = _read(record, cause) if record else None
    if not (note and note.seen_at < (run.context.leading_since or 0)):
        return False
    storage.purge(key=_KEY, body=cause.body, patch=cause.patch)
    internals.purge_progress(cause, storage, registry)
    storage.flush()
    return True


def _has_finished_a_handler(run: KopfRun) -> bool:
    return any(each.is_final and each.type != "event" for each in run.calls)


def _record(run: KopfRun, cause: Any) -> dict[str, object]:
    """Encode the note as one of kopf's progress records, since a storage may drop other fields."""
    packed = zlib.compress(json.dumps([_digest(cause.old), cause.new]).encode())
    return dict.fromkeys(internals.PROGRESS_FIELDS) | {
        "retries": 0,
        "success": False,
        "failure": False,
        "started": datetime.fromtimestamp(run.started_at, UTC).isoformat(),
        "message": base64.b64encode(packed).decode(),
    }


def _read(record: Any, cause: Any) -> _Note | None:
    """Decode a note. Return None if it is damaged, or is about a change that has since finished."""
    with suppress(KeyError, TypeError, ValueError, zlib.error):
        # The size limit guards against a forged note. No real object is that large.
        text = zlib.decompressobj().decompress(base64.b64decode(record["message"]), 4 * 2**20)
        old, seen = json.loads(text)
        if old == _digest(cause.old) and isinstance(seen, dict):
            return _Note(seen, datetime.fromisoformat(record["started"]).timestamp())
    return None


def _digest(state: object) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:16]
