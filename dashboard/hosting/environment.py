"""Settles the variables that the settings read, then sets Django up."""

import os
import secrets

import django
from django.core.exceptions import ImproperlyConfigured

from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder


def has_outside_database() -> bool:
    return bool(os.environ.get("PILOTHOUSE_DATABASE_URL"))


def has_outside_redis() -> bool:
    return bool(os.environ.get("PILOTHOUSE_REDIS_URL"))


def set_up_django(
    folder: DataFolder, *, listen_url: str | None = None, redis_url: str | None = None
) -> None:
    """Creates nothing. The worker inherits the same settings through the environment."""
    environ = os.environ
    # A shell set up for another Django or Celery project must not redirect this one.
    environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    for name in [name for name in environ if name.startswith(("CELERY_BROKER", "CELERY_RESULT"))]:
        del environ[name]

    environ["PILOTHOUSE_DATA_DIR"] = str(folder.path)
    if not environ.get("PILOTHOUSE_SECRET_KEY"):
        # A folder with no key has never served, so nothing has been signed yet.
        environ["PILOTHOUSE_SECRET_KEY"] = folder.secret_key or secrets.token_urlsafe(50)
    if listen_url := listen_url or folder.url:
        environ["PILOTHOUSE_LISTEN_URL"] = listen_url
    if redis_url:
        environ["PILOTHOUSE_REDIS_URL"] = redis_url
    try:
        django.setup()
    except ImproperlyConfigured as error:
        if "psycopg" in str(error):
            raise StartupError(
                "PostgreSQL needs its driver: pip install 'psycopg[binary]'"
            ) from None
        raise StartupError(str(error)) from None
