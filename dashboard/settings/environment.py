"""Parses the PILOTHOUSE_* variables into settings. An error names the variable at fault."""

import re
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from core_app.times import parse_duration
from dashboard.settings.redis_url import for_kombu

SQLITE = "django.db.backends.sqlite3"
POSTGRESQL = "django.db.backends.postgresql"
MIN_TOKEN_CHARS = 16
DEFAULT_MAX_SIZE = "4Gi"  # The volume that `manifests` prints has 5Gi.
_LEAST_MAX_SIZE = 64 * 2**20
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(i?))?B?")


def database(url: str, data_dir: Path) -> dj_database_url.DBConfig:
    """Return the settings for the database at the URL, or for SQLite in the data folder."""
    config: dj_database_url.DBConfig = {"ENGINE": SQLITE, "NAME": str(data_dir / "db.sqlite3")}
    if url:
        try:
            config = dj_database_url.parse(url)
        except ValueError:
            config = {}  # The parser's message may quote the password.
    if config.get("ENGINE") == SQLITE:
        config["NAME"] = str(Path(config["NAME"]).absolute())  # The worker runs in another folder.
        defaults: dict[str, object] = {
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; "
                # A large cache helps, because each batch touches hundreds of index pages, and
                # mostly the same ones as the last batch.
                "PRAGMA cache_size=-8000; PRAGMA wal_autocheckpoint=32000; "
                "PRAGMA journal_size_limit=167772160; "
                # Debian's SQLite would write out every pruned page again, as zeros.
                "PRAGMA secure_delete=FAST"
            ),
            # A deferred transaction that reads before it writes would fail, and not wait for the
            # write lock.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            # Each size of batch makes a different large statement. Caching the default of 128
            # statements takes over 50 MiB.
            "cached_statements": 16,
        }
    elif config.get("ENGINE") == POSTGRESQL:
        config["ENGINE"] = "dashboard.database.postgresql"
        # Without these, a connection to a host that has vanished hangs for many minutes.
        defaults = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
    else:
        raise ImproperlyConfigured(
            "PILOTHOUSE_DATABASE_URL must look like postgres://user:password@host/name "
            "or sqlite:////path/to/file, with special characters percent-encoded."
        )
    config["OPTIONS"] = defaults | config.get("OPTIONS", {})
    return config


def public_url(text: str) -> str:
    """Return the origin at which people reach the dashboard, or "" if none is given."""
    if not text:
        return ""
    try:
        url = urlsplit(text)
        is_origin = (
            url.scheme in {"http", "https"}
            and url.hostname
            and url.port != 0
            and not (url.path.strip("/") or url.query or url.fragment or url.username)
        )
    except ValueError:
        is_origin = False
    if not is_origin:
        raise ImproperlyConfigured(
            "PILOTHOUSE_PUBLIC_URL must be a scheme and a host with no path, "
            f"such as https://pilothouse.example.com, not {text!r}."
        )
    return f"{url.scheme}://{url.netloc.lower()}"


def redis_url(text: str, data_dir: Path) -> str:
    """Return the checked Redis URL. Celery would mistake an unknown scheme for an AMQP host."""
    if not text:
        return f"redis+socket://{quote(str(data_dir / 'redis.sock'))}"
    try:
        url = urlsplit(text)
        is_redis = url.scheme in {"redis", "rediss", "redis+socket", "unix"} and url.port != 0
    except ValueError:
        is_redis = False
    if not is_redis:
        raise ImproperlyConfigured(
            "PILOTHOUSE_REDIS_URL must look like redis://:password@host:6379/0, rediss://... "
            "or unix:///path/to/socket, with special characters percent-encoded."
        )
    try:
        for_kombu(text)
    except ValueError as error:
        raise ImproperlyConfigured(f"PILOTHOUSE_REDIS_URL cannot be used: {error}.") from None
    return text


def check_token(source: str, secret: str) -> str:
    if secret and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_CHARS},}}", secret):
        raise ImproperlyConfigured(
            f"{source} must hold at least {MIN_TOKEN_CHARS} ASCII characters, and no spaces."
        )
    return secret


def retention(text: str) -> timedelta:
    try:
        return parse_duration(text or "7d")
    except ValueError as error:
        raise ImproperlyConfigured(f"PILOTHOUSE_RETENTION: {error}") from None


def max_size(text: str) -> int:
    """Parse a Kubernetes quantity such as 20Gi into bytes. A final B is allowed."""
    size = 0
    if match := _SIZE.fullmatch(text or DEFAULT_MAX_SIZE):
        number, prefix, is_binary = match.groups()
        power = " KMGT".index(prefix or " ")
        size = int(float(number) * (1024 if is_binary else 1000) ** power)
    if size < _LEAST_MAX_SIZE:
        raise ImproperlyConfigured(
            "PILOTHOUSE_MAX_SIZE must be a size of at least 64Mi, such as 500M or 20Gi, "
            f"not {text!r}."
        )
    return size
