"""The ASGI application. It starts no manager: only the `run` command does."""

import os
import warnings

from django.conf import settings
from django.core.asgi import get_asgi_application

from dashboard.http.body_limit import limit_bodies
from dashboard.sign_on.provider import check_in_background

if not settings.configured:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")

# WhiteNoise streams static files with synchronous iterators. They are small enough to read whole.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

application = limit_bodies(get_asgi_application(), settings.DATA_UPLOAD_MAX_MEMORY_SIZE)

if settings.OIDC:
    check_in_background(settings.OIDC)
