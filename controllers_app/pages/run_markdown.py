"""Formats a run as Markdown, for a chat or a ticket."""

from controllers_app.models import Reconcile
from controllers_app.pages import wording
from core_app.pages import markdown as md
from core_app.pages.formats import exact, milliseconds
from pilothouse.reports.records import Write
from pilothouse.reports.text import counted, object_key

# A chat message has little room. The link leads to the rest.
MOST_WRITES = 10
MOST_LINES = 30  # This limit applies to the traceback and to the logs.


def run_markdown(run: Reconcile, url: str, *, with_logs: bool) -> str:
    subject = md.code(object_key(run.namespace, run.name))
    failed_tasks = [task for task in run.tasks if task["result"] in ("failed", "unreachable")]
    logs = [f"{line['level']} {line['logger']}: {line['message']}" for line in run.logs]
    return md.document(
        md.heading("A run of", md.code(run.controller.name), "for", run.kind, subject, run.ending),
        md.block(run.error),
        md.facts(
            {
                "Operator": md.code(str(run.controller.operator)),
                "Started": exact(run.started_at),
                "Took": milliseconds(run.duration_ms),
                "Attempt": str(run.attempt),
                "Why it ran": wording.cause(run),
                "Next run": f"after {wording.delay(run)}" if run.next_at else "on a change",
                "Trace": md.code(run.trace_id or ""),
            }
        ),
        md.section("Failed", md.bullets(md.code(task["name"]) for task in failed_tasks)),
        md.section("What it wrote", _writes(run)),
        _last_lines("Traceback", run.traceback) if with_logs else "",
        _last_lines("Logs", "\n".join(logs)) if with_logs else "",
        md.link("Open this run in Pilothouse", url),
    )


def _writes(run: Reconcile) -> md.Markdown:
    lines: list[str] = [_write(write) for write in run.writes[:MOST_WRITES]]
    if more := len(run.writes) - len(lines) + run.writes_omitted:
        lines.append(f"and {counted(more, 'more write')}")
    return md.bullets(lines)


def _write(write: Write) -> md.Markdown:
    target = md.code(object_key(write["namespace"], write["name"]))
    paths = md.code(", ".join(write["paths"]))
    answer = f"(HTTP {write['status']})" if write["status"] else "(no answer)"
    return md.text(md.code(write["verb"]), write["kind"], target, paths, answer)


def _last_lines(title: str, text: str) -> md.Markdown:
    lines = text.splitlines()
    if len(lines) > MOST_LINES:
        title += f" (the last {MOST_LINES} of {len(lines)} lines)"
    return md.section(title, md.block("\n".join(lines[-MOST_LINES:])))
