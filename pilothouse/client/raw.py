"""Implements `Client.request`, which sends any call to the API server."""

from contextlib import nullcontext
from typing import Any

from pilothouse.client.api_request import (
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    field_manager_param,
    parse_request,
)
from pilothouse.client.session import Session, Target
from pilothouse.masking.secrets import is_secrets_path, remember_body


async def request(session: Session, method: str, path: str, body: object) -> Any:
    # Any other path could change the URL's host, and send our credentials there.
    if not path.startswith("/"):
        raise ValueError(f"The path must start with /, such as /version, not {path!r}")
    method, api, caller = method.upper(), session.connection.api, session.caller
    caller.check()
    if method in ("GET", "HEAD"):
        _, found = await api.transport.request(method, path)
        if is_secrets_path(path):
            remember_body(found)
        caller.seen.add(found)
        return found

    content_type = JSON
    if method == "PATCH":
        content_type = JSON_PATCH if isinstance(body, list) else MERGE_PATCH
    parsed = await parse_request(
        api.discovery, method, path, body, content_type, caller.field_manager
    )
    if parsed and parsed.is_write:
        target = Target(parsed.resource, *parsed.key)
        if parsed.subresource == "status" and session.kept_ready(target):
            # The write could remove or replace Ready, and each run would then undo the manager's.
            raise ValueError(
                f"With ready_condition=True, write the status of {target} with patch_status or "
                "set_condition, not with request."
            )
        return await session.send(parsed, path)
    # A call to a Pod's proxy is not recorded, but it may have effects that a pause should hold.
    is_review = parsed and parsed.is_review
    async with nullcontext() if is_review else session.writing(parsed.key if parsed else ("", "")):
        check = caller.check if is_review else session.check_write
        # A dry run must behave as the write would, so it has the same field manager.
        params = field_manager_param(parsed, path) if parsed and parsed.is_dry_run else {}
        _, answer = await api.transport.request(
            method, path, body, params=params, content_type=content_type, check=check
        )
    return answer
