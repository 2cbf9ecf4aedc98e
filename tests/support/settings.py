"""Settings for the tests. Set PILOTHOUSE_TEST_DATABASE_URL to run them on PostgreSQL."""

import os
import tempfile
from datetime import timedelta
from pathlib import Path

from dashboard.settings import *  # noqa: F403
from dashboard.settings import environment

_folder = tempfile.TemporaryDirectory(prefix="pilothouse-tests-")
DATA_DIR = Path(_folder.name)
ADMIN_TOKEN = ""
OIDC = None
RETENTION = environment.retention("")
MAX_SIZE = environment.max_size("")
MAX_SIZE_IS_DEFAULT = False  # Tests set the limit, and backdate records to before the migrations.

_database = environment.database(os.environ.get("PILOTHOUSE_TEST_DATABASE_URL", ""), DATA_DIR)
if _database["ENGINE"] == environment.SQLITE:
    # A file, so that threads and workers meet the same locks as in production.
    _database["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}
DATABASES = {"default": _database}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or every test client would scan all the static files
CHECKS_OVERDUE_AFTER = timedelta()  # so that each request sees what a test has just stored
ANSWER_WAIT = 0  # most tests have no manager to answer
