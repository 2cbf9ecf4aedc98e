"""Django's settings, from the PILOTHOUSE_* variables. Importing this writes no file."""

import hashlib
import os
import secrets
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import platformdirs

from dashboard.settings import environment, oidc, overrides

django_stubs_ext.monkeypatch()


def _variable(name: str) -> str:
    # A value pasted into a Secret often ends in a newline.
    return os.environ.get(f"PILOTHOUSE_{name}", "").strip()


DATA_DIR = Path(_variable("DATA_DIR") or platformdirs.user_data_path("pilothouse"))
PUBLIC_URL = environment.public_url(_variable("PUBLIC_URL"))
LISTEN_URL = _variable("LISTEN_URL")  # The URL at which `run` serves, or last served.
REDIS_URL = environment.redis_url(_variable("REDIS_URL"), DATA_DIR)
ADMIN_TOKEN = environment.check_token("PILOTHOUSE_ADMIN_TOKEN", _variable("ADMIN_TOKEN"))
RETENTION = environment.retention(_variable("RETENTION"))
MAX_SIZE = environment.max_size(_variable("MAX_SIZE"))  # The database's limit, in bytes.
MAX_SIZE_IS_DEFAULT = not _variable("MAX_SIZE")
MAX_RECORDS = 1_000_000  # The cap for each of reconciles, admissions and observed changes.
# A request runs the dashboard's checks itself if no Celery worker has done so for this long.
CHECKS_OVERDUE_AFTER = timedelta(seconds=5)
ANSWER_WAIT = 2  # The seconds that a request waits for a manager to answer.

# `run` always supplies a key. Other commands sign nothing, so a random key is enough for them.
SECRET_KEY = _variable("SECRET_KEY") or secrets.token_urlsafe(48)
DATABASES = {"default": environment.database(_variable("DATABASE_URL"), DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "dashboard",
    "webhooks_app",
    "controllers_app",
    "core_app",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "dashboard.http.middleware.accept_any_host",
    "django.middleware.security.SecurityMiddleware",
    "dashboard.http.middleware.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.database.connections.use_pool",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "dashboard.checks.middleware.keep_findings_current",
    "dashboard.accounts.audit.name_the_actor",
    "dashboard.accounts.grants.scope_requests",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dashboard.http.middleware.htmx_sign_in",
]

# This only adds filters, because the process has configured its own handlers.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"brief": {"()": "dashboard.http.logs.BriefRefusals"}},
    "loggers": {
        f"django.{name}": {"filters": ["brief"]}
        for name in (
            "request",
            "security.csrf",
            "security.DisallowedHost",
            "security.TooManyFieldsSent",
            "security.RequestDataTooBig",
        )
    },
}
ROOT_URLCONF = "dashboard.urls"

# The wheel has templates/ and static/ inside this package, and a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True  # This makes collectstatic unnecessary.

CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
    # This cache is in the database, so that all web replicas count the same failed sign-ins.
    "sign_in": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "sign_in_attempts",
        # The limit is high, so that attempts with many usernames cannot evict a count.
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
}

AUTHENTICATION_BACKENDS = [
    "django.contrib.auth.backends.ModelBackend",
    "dashboard.accounts.grants.GrantBackend",
]
OIDC = oidc.client(_variable)
OIDC_GROUPS_CLAIM = "groups"
OIDC_SESSION_AGE = timedelta(hours=8)  # Counted from the sign-on.
OIDC_TOKEN_AGE = timedelta(days=7)  # Counted from the user's last sign-on.
OIDC_TIMEOUT = 5  # The seconds that each request to the provider may take.
OIDC_VERIFY_SSL: bool | str = True  # It may also name a file of CA certificates.

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

# Browsers share cookies between the ports of a host, so each installation has its own cookie names.
_PLACE = PUBLIC_URL or "{}/{}".format(*map(DATABASES["default"].get, ("HOST", "NAME")))
_INSTALLATION = hashlib.sha256(os.fsencode(_PLACE)).hexdigest()[:8]
SESSION_COOKIE_NAME = f"pilothouse_session_{_INSTALLATION}"
CSRF_COOKIE_NAME = f"pilothouse_csrf_{_INSTALLATION}"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 1024

REST_FRAMEWORK = {
    # With the bearer class first, an anonymous call gets a 401 and not a 403.
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "dashboard.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["core_app.api.protocol.HasPermissions"],
    "DEFAULT_PARSER_CLASSES": ["core_app.api.protocol.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "core_app.api.protocol.IgnoreAcceptHeader",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "dashboard.api.schema.AutoSchema",
    "EXCEPTION_HANDLER": "core_app.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Pilothouse API",
    "DESCRIPTION": "Ids are stable. Objects may gain fields, and enumerations may gain values.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],  # With no hooks, each enumeration stays inline in its field.
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": REST_FRAMEWORK["DEFAULT_PERMISSION_CLASSES"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

ALLOWED_HOSTS = [".localhost", "127.0.0.1", "[::1]"]
if _host := urlsplit(PUBLIC_URL or LISTEN_URL).hostname:
    ALLOWED_HOSTS.append(f"[{_host}]" if ":" in _host else _host)
if _variable("LISTENS_EVERYWHERE") and not PUBLIC_URL:
    # A server on all addresses with no public URL cannot know its own host names.
    ALLOWED_HOSTS = ["*"]
if PUBLIC_URL:
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    # These checks ask for HSTS includeSubDomains and preload, which would affect other hosts.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

globals().update(overrides.read(_variable("SETTINGS"), globals()))
