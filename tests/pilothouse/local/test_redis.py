import os
import signal

import kombu
import psutil
import pytest

from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually

pytestmark = pytest.mark.integration


def round_trip(url):
    with kombu.Connection(url) as connection, connection.SimpleQueue("test") as queue:
        queue.put("hello")
        message = queue.get(timeout=10)
        message.ack()
        return message.payload


@pytest.mark.parametrize("name", ["plain", "deep/" * 40, "my data #1 100%? é"])
def test_celery_can_use_it_from_any_folder(tmp_path, name):
    with RedisServer(tmp_path / name) as redis:
        assert round_trip(redis.url) == "hello"
    assert not redis.socket.exists()


def test_only_its_owner_can_reach_it(tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        assert psutil.Process(redis.process.pid).net_connections("inet") == []
        assert redis.socket.stat().st_mode & 0o077 == 0


def test_it_comes_back_at_the_same_url_after_a_kill(tmp_path):
    with RedisServer(tmp_path) as redis:
        first = redis.process.pid
        os.kill(first, signal.SIGKILL)
        eventually(lambda: redis.process.pid != first)
        redis.wait_ready()
        assert round_trip(redis.url) == "hello"
