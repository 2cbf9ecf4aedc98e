"""Defines the messages between the manager and a playbook's process.

The manager sends one job, and the process sends back events. Each message is a line of JSON. An
event leaves out its task's result, which can be large and can hold secrets.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, TypedDict

from pilothouse.reports.text import clip

_LONGEST_TEXT = 16_000
_COUNTS = ("ok", "changed", "skipped", "failures", "dark")
_TASK_ENDS = ("runner_on_ok", "runner_on_skipped", "runner_on_failed", "runner_on_unreachable")
_DEBUG = ("debug", "ansible.builtin.debug", "ansible.legacy.debug")
_REQUEUE = ("requeue_after", "operator_sdk.util.requeue_after")


class Job(TypedDict):
    playbook: str | None
    role: str | None
    object_variables: dict[str, Any]
    mark_unsafe: bool  # Whether to keep Ansible from evaluating `object_variables`.
    own_variables: dict[str, Any]
    kubeconfig: dict[str, Any]
    folder_parts: list[str]  # The object's group, version, kind, namespace and name.
    artifacts: str  # The object's folder of artifacts, which has a subfolder for each run.
    max_artifacts: int
    verbosity: int
    full_output: bool


class TaskEvent(TypedDict):
    type: Literal["task"]
    name: str
    host: str
    result: Literal["ok", "changed", "skipped", "ignored", "failed", "unreachable"]
    duration_ms: float
    message: str
    source: str  # "file:line"


class TextEvent(TypedDict):
    # For `debug`, the text is a debug task's message. For `requeue`, it is the period of a
    # requeue_after task.
    type: Literal["debug", "warning", "error", "output", "requeue"]
    text: str


class RecapEvent(TypedDict):
    type: Literal["recap"]
    at: str
    # The counts by result (ok, changed, skipped, failures, dark), and then by host.
    counts: dict[str, dict[str, int]]


class ExitEvent(TypedDict):
    type: Literal["exit"]
    status: int | None  # None if a signal ended Ansible.


Event: TypeAlias = TaskEvent | TextEvent | RecapEvent | ExitEvent


def summarize(raw: dict[str, Any], full_output: bool) -> Iterator[Event]:
    """Convert one of ansible-runner's events into the events that the manager needs."""
    name, data = raw.get("event"), raw.get("event_data") or {}
    text = clip(raw.get("stdout", "").replace("\r\n", "\n").strip(), _LONGEST_TEXT)
    if full_output and text:
        yield {"type": "output", "text": text}
    if name in _TASK_ENDS:
        yield _task(name, data, text)
    if name == "runner_on_ok":
        result, action = data.get("res") or {}, data.get("task_action")
        # A task with a loop has `results`, and its own message says only that the loop has ended.
        if action in _DEBUG and "msg" in result and "results" not in result:
            yield {"type": "debug", "text": clip(str(result["msg"]))}
        if action in _REQUEUE and "period" in result:
            yield {"type": "requeue", "text": clip(str(result["period"]))}
    elif name == "playbook_on_stats":
        counts = {count: data.get(count) or {} for count in _COUNTS}
        yield {"type": "recap", "at": raw["created"], "counts": counts}
    elif text.startswith("[WARNING]"):
        yield {"type": "warning", "text": _warning(text)}
    elif name == "error" or text.startswith(("[ERROR]", "ERROR")):
        yield {"type": "error", "text": text}


def _warning(text: str) -> str:
    """Return a warning as one line, without the source that it quotes, which may be the object."""
    message = re.split(r"\n(?:\n|Origin: )", text, maxsplit=1)[0]
    return " ".join(message.removeprefix("[WARNING]:").split())


def _task(name: str, data: dict[str, Any], output: str) -> TaskEvent:
    result = data.get("res") or {}
    title = " : ".join(filter(None, (data.get("role"), data.get("task"))))
    host = data.get("host", "")
    ending: Any = name.removeprefix("runner_on_")
    failed = ending in ("failed", "unreachable")
    if failed and data.get("ignore_errors"):
        ending = "ignored"
    # With no_log, only the output shows that the task changed something.
    elif ending == "ok" and (result.get("changed") or output.startswith("changed")):
        ending = "changed"
    return {
        "type": "task",
        "name": clip(title if host == "localhost" else f"{title} [{host}]", 300),
        "host": host,
        "result": ending,
        "duration_ms": round((data.get("duration") or 0) * 1000, 3),
        "message": clip(_message(result), _LONGEST_TEXT) if failed else "",
        "source": clip(data.get("task_path") or "", 300),
    }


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
