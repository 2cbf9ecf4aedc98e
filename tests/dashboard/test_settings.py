"""The PILOTHOUSE_* variables."""

import os
import secrets
import ssl
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from kombu import Connection

from dashboard.settings import environment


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
    connection = Connection(environment.redis_url("rediss://cache.invalid/0", Path()))
    assert connection.ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED
