"""The little of ansible-runner's events that a run reports. Results can be large and secret."""

from collections.abc import Iterator
from typing import Any

from pilothouse.ansible.job import Event, TaskEvent
from pilothouse.reports.text import clip

_LONGEST_TEXT = 16_000
_COUNTS = ("ok", "changed", "skipped", "failures", "dark")
_TASK_ENDS = ("runner_on_ok", "runner_on_skipped", "runner_on_failed", "runner_on_unreachable")
_DEBUG = ("debug", "ansible.builtin.debug", "ansible.legacy.debug")
_REQUEUE = ("requeue_after", "operator_sdk.util.requeue_after")


def summarize(raw: dict[str, Any], full_output: bool) -> Iterator[Event]:
    name, data = raw.get("event"), raw.get("event_data") or {}
    text = clip(raw.get("stdout", "").replace("\r\n", "\n").strip(), _LONGEST_TEXT)
    if full_output and text:
        yield {"type": "output", "text": text}
    if name in _TASK_ENDS:
        yield _task(name, data, text)
    if name == "runner_on_ok":
        result, action = data.get("res") or {}, data.get("task_action")
        if action in _DEBUG and "msg" in result and not data.get("event_loop"):
            yield {"type": "debug", "text": clip(str(result["msg"]))}
        if action in _REQUEUE and "period" in result:
            yield {"type": "requeue", "text": clip(str(result["period"]))}
    elif name == "playbook_on_stats":
        counts = {count: data.get(count) or {} for count in _COUNTS}
        yield {"type": "recap", "at": raw["created"], "counts": counts}
    elif text.startswith("[WARNING]"):
        # Its later lines quote the source, which may be the object.
        yield {"type": "warning", "text": text.partition("\n")[0].removeprefix("[WARNING]: ")}
    elif name == "error" or text.startswith(("[ERROR]", "ERROR")):
        yield {"type": "error", "text": text}


def _task(name: str, data: dict[str, Any], output: str) -> TaskEvent:
    result = data.get("res") or {}
    title = " : ".join(filter(None, (data.get("role"), data.get("task"))))
    host = data.get("host", "")
    task: TaskEvent = {
        "type": "task",
        "name": clip(title if host == "localhost" else f"{title} [{host}]", 300),
        "host": host,
        "result": "ok",
        "duration_ms": round((data.get("duration") or 0) * 1000, 3),
        "message": "",
    }
    if name == "runner_on_skipped":
        task["result"] = "skipped"
    elif name == "runner_on_ok":
        # With no_log, only the output still tells.
        task["result"] = (
            "changed" if result.get("changed") or output.startswith("changed") else "ok"
        )
    else:
        failed = name == "runner_on_failed"
        task["result"] = (
            "ignored" if data.get("ignore_errors") else "failed" if failed else "unreachable"
        )
        task["message"] = clip(_message(result), _LONGEST_TEXT)
    return task


def _message(result: dict[str, Any]) -> str:
    if "censored" in result:
        return "The task failed, and no_log hides why."
    items = result["results"] if isinstance(result.get("results"), list) else []
    # Later releases of Ansible leave `failed` out of a loop's items.
    failed = [i for i in items if isinstance(i, dict) and (i.get("failed") or "exception" in i)]
    messages = (str(each["msg"]) for each in (result, *failed) if each.get("msg"))
    # The Kubernetes client ends its errors with its own traceback, which viewers must not see.
    causes = (message.partition("\nOriginal traceback:")[0].rstrip() for message in messages)
    return "\n".join(dict.fromkeys(causes)) or "unknown playbook failure"
