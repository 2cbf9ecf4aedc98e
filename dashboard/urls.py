"""The root URLconf: the health probe, the metrics, the REST API and the pages."""

from django.urls import include, path

from dashboard.api.metrics import Metrics
from dashboard.http.middleware import healthz

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", Metrics.as_view(), name="metrics"),
    path("api/v1/", include("dashboard.api.urls")),
    path("", include("dashboard.pages.urls")),
]

handler400 = "dashboard.http.errors.bad_request"
handler500 = "dashboard.http.errors.server_error"
