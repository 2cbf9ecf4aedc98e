"""`/healthz`, and letting probes and scrapers in by whatever address they know."""

from collections.abc import Callable

from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from controllers_app.models import Operator

Handler = Callable[[HttpRequest], HttpResponseBase]


def accept_any_host(get_response: Handler) -> Handler:
    """The kubelet and Prometheus call a Pod by its IP. Neither answer depends on the host."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path in {"/healthz", "/metrics"}:
            request.META["HTTP_HOST"] = "localhost"
        return get_response(request)

    return middleware


@csrf_exempt
@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    """Whether this process can serve pages, which takes the database and nothing else."""
    try:
        Operator.objects.exists()
    except DatabaseError:
        return HttpResponse("database unavailable\n", content_type="text/plain", status=503)
    return HttpResponse("ok\n", content_type="text/plain")
