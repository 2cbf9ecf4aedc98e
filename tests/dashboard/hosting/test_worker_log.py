import json
import subprocess
import sys

import pytest

WORKER = """
import logging, sys
from celery import Celery
from redis import ConnectionError, ResponseError
from dashboard.hosting.worker_log import configure_worker_log

configure_worker_log(Celery(), "json", [])
logger = logging.getLogger("celery.worker.request")
logger.error("Lost\\nit", exc_info=ConnectionError("closed"))
logger.error("Refused", exc_info=ResponseError("wrong type"))
print("Printed", file=sys.stderr)
raise ImportError("no such task")
"""


@pytest.mark.integration
def test_all_output_is_json_and_only_an_outage_loses_its_traceback():
    ended = subprocess.run([sys.executable, "-c", WORKER], capture_output=True, check=False)
    entries = map(json.loads, ended.stderr.splitlines())
    assert [(each["level"], each["message"], "traceback" in each) for each in entries] == [
        ("error", "Lost it (closed)", False),
        ("error", "Refused", True),
        ("warning", "Printed", False),
        ("critical", "The Celery worker has failed", True),
    ]
    assert ended.returncode == 1
