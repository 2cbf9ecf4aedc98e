"""Sets the environment variables that the settings read, then sets up Django."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder

logger = logging.getLogger("pilothouse")

SETTINGS = "dashboard.settings"
_VARIABLE = "DJANGO_SETTINGS_MODULE"


def has_outside_database() -> bool:
    return bool(os.environ.get("PILOTHOUSE_DATABASE_URL"))


def has_outside_redis() -> bool:
    return bool(os.environ.get("PILOTHOUSE_REDIS_URL"))


@contextmanager
def reject_operator_django_settings() -> Iterator[None]:
    """Raise `StartupError` if an operator loaded in this block has its own Django settings."""
    before = os.environ.get(_VARIABLE)
    yield
    module, conf = os.environ.get(_VARIABLE) or SETTINGS, sys.modules.get("django.conf")
    if conf and conf.settings.configured:
        module = conf.settings.SETTINGS_MODULE or "settings.configure()"
    if module == SETTINGS:
        return
    if module != before or "django" in sys.modules:
        raise StartupError(
            f"The operator has Django settings of its own ({module}), and one process cannot hold "
            "both those and the dashboard's. Run it with --no-dashboard."
        )
    logger.warning(
        "%s is %s, but Django in this process has the dashboard's settings. If the operator's "
        "handlers use Django, run it with --no-dashboard.",
        _VARIABLE,
        module,
    )


def set_up_django(
    folder: DataFolder,
    *,
    listen_url: str | None = None,
    any_host: bool = False,
    redis_url: str | None = None,
) -> None:
    """Set the PILOTHOUSE_* variables, which the worker inherits, and call `django.setup`."""
    import django
    from django.core.exceptions import ImproperlyConfigured

    environ = os.environ
    environ["PILOTHOUSE_DATA_DIR"] = str(folder.path)
    if not environ.get("PILOTHOUSE_SECRET_KEY"):
        # A folder with no key has never served the dashboard, so nothing has been signed yet.
        environ["PILOTHOUSE_SECRET_KEY"] = folder.secret_key or secrets.token_urlsafe(50)
    if listen_url := listen_url or folder.url:
        environ["PILOTHOUSE_LISTEN_URL"] = listen_url
    environ["PILOTHOUSE_LISTENS_EVERYWHERE"] = "true" if any_host else ""
    if redis_url:
        environ["PILOTHOUSE_REDIS_URL"] = redis_url
    # DJANGO_SETTINGS_MODULE is restored afterwards, so that the operator's own Celery app and child
    # processes do not load the dashboard's settings.
    users_own = environ.get(_VARIABLE)
    settings_file = environ.get("PILOTHOUSE_SETTINGS", "").strip()
    environ[_VARIABLE] = SETTINGS
    try:
        django.setup()
        if settings_file:
            _import_named_code()
    except ImproperlyConfigured as error:
        if "psycopg" in f"{error} {error.__cause__}":
            raise StartupError(
                "PostgreSQL needs its driver: pip install 'psycopg[binary,pool]'"
            ) from None
        raise StartupError(str(error)) from None
    except Exception as error:
        if not settings_file:
            raise
        raise StartupError(
            f"Django cannot start with the settings in {settings_file}, which PILOTHOUSE_SETTINGS "
            f"names. {type(error).__name__}: {error}"
        ) from None
    finally:
        del environ[_VARIABLE]
        if users_own is not None:
            environ[_VARIABLE] = users_own


def _import_named_code() -> None:
    """Import the dotted paths in the settings, so that a misspelt path fails at start-up."""
    from django.conf import settings
    from django.utils.module_loading import import_string

    for path in (*settings.MIDDLEWARE, *settings.AUTHENTICATION_BACKENDS):
        import_string(path)
    if settings.ROOT_URLCONF != "dashboard.urls":
        import_string(f"{settings.ROOT_URLCONF}.urlpatterns")
