from urllib.parse import quote

import pytest
from django.db import connection

from pilothouse.local.process import Supervised, python_module
from pilothouse.local.redis import RedisServer


@pytest.fixture
def redis(tmp_path, settings):
    with RedisServer(tmp_path / "redis") as server:
        settings.REDIS_URL = server.url
        yield server


@pytest.fixture
def worker(redis, transactional_db, tmp_path):
    """A real Celery worker on the test's database. The test starts it."""
    argv, env = python_module("dashboard.hosting.worker", "text")
    env |= {
        "DJANGO_SETTINGS_MODULE": "dashboard.settings",
        "PILOTHOUSE_DATABASE_URL": _database_url(),
        "PILOTHOUSE_REDIS_URL": redis.url,
    }
    process = Supervised("worker", argv, env=env, log=tmp_path / "worker.log")
    yield process
    process.stop(grace=0)
    print(process.log.tail(40))


def _database_url():
    config = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"sqlite:///{config['NAME']}"
    user, password, host = (quote(config[key], safe="") for key in ("USER", "PASSWORD", "HOST"))
    return f"postgres://{user}:{password}@{host}:{config['PORT'] or 5432}/{config['NAME']}"


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, settings):
    """A copy of the pauses is kept there, and would carry them from one test into the next."""
    settings.DATA_DIR = tmp_path
