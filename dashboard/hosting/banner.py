"""What `run` says once it is serving."""

import logging
import os
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import Error, connection

from pilothouse.cli.conflict_report import summarize
from pilothouse.local.data_folder import DataFolder
from pilothouse.reports.snapshot import RegistryInfo

logger = logging.getLogger("pilothouse")


@dataclass
class Summary:
    """Filled in as the parts start."""

    folder: DataFolder
    notes: tuple[str, ...]
    url: str | None = None
    database_ready: bool = True
    operator: str | None = None
    registry: RegistryInfo | None = None
    server: str | None = None
    cluster_problem: str | None = None
    kubectl: Path | None = None


def show(summary: Summary, log_format: str) -> None:
    # A terminal that shows JSON is probably being collected, and the link is a credential.
    rows = _rows(summary, private=sys.stdout.isatty() and log_format == "text")
    if log_format == "json":
        logger.info("Pilothouse is running. %s", "; ".join(f"{k}: {v}" for k, v in rows))
        return
    bold, plain = ("\033[1m", "\033[0m") if _wants_style() else ("", "")
    lines = [f"  {label:11}{text}" for label, text in rows]
    title = f"{bold}Pilothouse is running.{plain} Ctrl-C stops it."
    # One write: under PYTHONUNBUFFERED a reader could see half of it, or a log line inside it.
    sys.stdout.write("\n".join(["", title, "", *lines, "", ""]))
    sys.stdout.flush()


def say_stopping() -> None:
    if sys.stderr.isatty():
        with suppress(OSError):
            print(file=sys.stderr)  # past the terminal's ^C
    logger.info("Stopping once the reconciles under way have finished; Ctrl-C again ends them")


def _wants_style() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _rows(summary: Summary, *, private: bool) -> list[tuple[str, str]]:
    rows = []
    if summary.registry:
        rows.append(("Operator", f"{summary.operator}: {summarize(summary.registry)}"))
    if summary.server:
        rows.append(("Cluster", f"{summary.server} {summary.cluster_problem or ''}".strip()))
    if summary.kubectl:
        rows.append(("kubectl", f"export KUBECONFIG={_quote(summary.folder.kubeconfig)}"))
        rows.append(("", f"export PATH={_quote(summary.kubectl.parent)}:$PATH"))
    rows += [("Note", note) for note in summary.notes]
    rows.append(("Data", str(summary.folder.path)))
    if summary.url:
        url = settings.PUBLIC_URL or summary.url
        rows.append(("Dashboard", url))
        link = _login_link(url) if private and summary.database_ready else None
        command = f"{_own_command()} login-link --data-dir {_quote(summary.folder.path)}"
        rows.append(("Sign in", link or f"get a one-time link with: {command}"))
    return rows


def _login_link(url: str) -> str | None:
    from dashboard.accounts.login_links import make_login_link

    try:
        return make_login_link("admin", url)
    except Error:
        return None
    finally:
        connection.close()


def _own_command() -> str:
    return "pilothouse" if shutil.which("pilothouse") else _quote(Path(sys.argv[0]).absolute())


def _quote(path: Path) -> str:
    return shlex.quote(str(path))
