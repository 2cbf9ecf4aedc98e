"""Move the wrong passwords that still count from their own table into the throttle's cache."""

import hashlib
from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.core.cache import caches
from django.core.management import call_command
from django.db import migrations
from django.utils import timezone

WINDOW = timedelta(minutes=15)


def move_failures(apps: Any, schema_editor: object) -> None:
    call_command("createcachetable", verbosity=0)
    failures = apps.get_model("dashboard", "SignInFailure").objects
    times = defaultdict(list)
    for failure in failures.filter(at__gt=timezone.now() - WINDOW).order_by("-at"):
        username, address = failure.username, failure.address
        for whose in ([username, address], [username, None], [None, address]):
            times[hashlib.sha256(ascii(whose).encode()).hexdigest()].append(failure.at.timestamp())
    caches["sign_in"].set_many(times, WINDOW.total_seconds())


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0001_initial")]
    operations = [
        migrations.RunPython(move_failures, migrations.RunPython.noop),
        migrations.DeleteModel("SignInFailure"),
    ]
