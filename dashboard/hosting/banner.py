"""The banner's rows about the dashboard: its address, and how to sign in."""

import shutil
import sys
from pathlib import Path

from django.conf import settings
from django.db import Error, connection

from dashboard.accounts.login_links import make_login_link
from pilothouse.cli.banner import Row, quote
from pilothouse.local.data_folder import DataFolder


def dashboard_rows(listen_url: str, folder: DataFolder, *, with_link: bool) -> list[Row]:
    url = settings.PUBLIC_URL or listen_url
    program = "pilothouse" if shutil.which("pilothouse") else quote(Path(sys.argv[0]).absolute())
    how = f"get a one-time link with: {program} login-link --data-dir {quote(folder.path)}"
    return [("Dashboard", url), ("Sign in", (_login_link(url) if with_link else None) or how)]


def _login_link(url: str) -> str | None:
    try:
        return make_login_link("admin", url)
    except Error:
        return None
    finally:
        connection.close()
