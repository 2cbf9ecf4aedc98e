"""The PILOTHOUSE_* variables."""

import os
import secrets
import ssl
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
import redis
from django.core.exceptions import ImproperlyConfigured
from kombu import Connection
from kombu.transport.redis import Channel

from dashboard.settings import environment
from dashboard.settings.redis_url import for_kombu


@pytest.mark.integration
def test_the_deployment_check_is_clean_with_an_https_url(tmp_path):
    variables = {
        "DJANGO_SETTINGS_MODULE": "dashboard.settings",
        "PILOTHOUSE_DATA_DIR": str(tmp_path),
        "PILOTHOUSE_PUBLIC_URL": "https://Pilothouse.example.com/\n",
        "PILOTHOUSE_SECRET_KEY": secrets.token_urlsafe(48),
    }
    check = [sys.executable, "-m", "django", "check", "--deploy", "--fail-level", "WARNING"]
    result = subprocess.run(check, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("url", ["example.com", "https://example.com/ops", "http://example.com:x"])
def test_a_public_url_must_be_an_origin(url):
    with pytest.raises(ImproperlyConfigured, match="PILOTHOUSE_PUBLIC_URL"):
        environment.public_url(url)


@pytest.mark.parametrize("url", ["mysql://ann:hush@db/x", "postgres://ann:hush/@db/x", "hush"])
def test_a_bad_database_url_is_named_but_not_quoted(url):
    with pytest.raises(ImproperlyConfigured, match="PILOTHOUSE_DATABASE_URL") as caught:
        environment.database(url, Path())
    assert "hush" not in str(caught.value)


def test_retention_is_a_duration():
    assert environment.retention("") == timedelta(days=7)
    assert environment.retention("1D 12h") == timedelta(hours=36)
    for text in ("7", "0d", "-1d", "999999999w"):
        with pytest.raises(ImproperlyConfigured, match="PILOTHOUSE_RETENTION"):
            environment.retention(text)


@pytest.mark.parametrize("url", ["cache:6379", "amqp://cache", "redis://cache:port"])
def test_a_redis_url_must_be_one(url):
    with pytest.raises(ImproperlyConfigured, match="PILOTHOUSE_REDIS_URL"):
        environment.redis_url(url, Path())


def test_redis_over_tls_checks_the_certificate():
    connection = Connection(for_kombu("rediss://cache.invalid/0")[0])
    assert connection.ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED


@pytest.mark.parametrize(
    "url",
    [
        "redis://:p%40ss@cache.invalid:6380/2?socket_timeout=7&health_check_interval=30",
        "redis://cache.invalid?db=3&password=p%40ss&retry_on_timeout=True&client_name=ops",
        "unix://:hush@/run/redis.sock?db=4&socket_timeout=7",
    ],
)
def test_kombu_reads_a_url_as_redis_py_does(url):
    plain, options = for_kombu(environment.redis_url(url, Path()))
    connection = Connection(plain, transport_options=options)
    with patch.object(Channel, "client"):  # a channel would connect at once
        ours = Channel(connection.transport)._connparams()
    wanted = redis.connection.parse_url(url)
    wanted.pop("connection_class", None)
    assert {name: ours[name] for name in wanted} == wanted


@pytest.mark.parametrize("query", ["colour=red", "db=two", "socket_timeout=soon"])
def test_an_option_that_cannot_be_used_is_named(query):
    with pytest.raises(ImproperlyConfigured, match=r"its (option|database)") as caught:
        environment.redis_url(f"redis://:hush@cache?{query}", Path())
    assert "hush" not in str(caught.value)
