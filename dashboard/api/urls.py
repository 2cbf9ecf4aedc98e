"""The routes under /api/v1/."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest
from django.urls import path, re_path
from drf_spectacular import renderers
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.exceptions import NotAuthenticated, NotFound
from rest_framework.response import Response
from rest_framework.routers import DefaultRouter
from rest_framework.views import APIView

from controllers_app.api import views as controllers
from controllers_app.api.deploys import Deploys
from controllers_app.api.explain import Explain
from controllers_app.api.findings import Findings
from controllers_app.api.objects import Objects
from dashboard.api.status import Status
from dashboard.notifications.views import Notifications
from webhooks_app import api as webhooks

app_name = "api"


class NoSuchRoute(APIView):
    """Answers 404 for an unknown route.

    Otherwise Django would redirect a route with no final slash, and turn a POST into a GET.
    """

    schema = None

    def http_method_not_allowed(
        self, request: HttpRequest, *args: object, **kw: object
    ) -> Response:
        raise NotFound("No such route. Routes end in a slash, and /api/v1/ lists them.")


class Docs(SpectacularSwaggerSplitView):
    """The API reference. It redirects an anonymous visitor to the sign-in page."""

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotAuthenticated):
            return redirect_to_login(self.request.get_full_path())
        return super().handle_exception(exc)


router = DefaultRouter()
router.include_format_suffixes = False
router.root_view_name = "root"
router.register("status", Status, "status")
router.register("explain", Explain, "explain")
router.register("objects", Objects, "object")
router.register("deploys", Deploys, "deploy")
router.register("operators", controllers.Operators, "operator")
router.register("managers", controllers.Managers, "manager")
router.register("controllers", controllers.Controllers, "controller")
router.register("pauses", controllers.Pauses, "pause")
router.register("webhooks", webhooks.Webhooks, "webhook")
router.register("conflicts", controllers.Conflicts, "conflict")
router.register("findings", Findings, "finding")
router.register("notifications", Notifications, "notification")
router.register("reconciles", controllers.Reconciles, "reconcile")
router.register("admissions", webhooks.Admissions, "admission")
router.register("changes", controllers.Changes, "change")
router.register("audit", controllers.Audit, "audit")

_SCHEMA_RENDERERS = [renderers.OpenApiJsonRenderer2]

urlpatterns = [
    *router.urls,
    *(
        re_path(
            rf"^{prefix}/export\.(?P<extension>csv|json)$",
            viewset.as_view({"get": "export"}, pagination_class=None),
            name=f"{name}-export",
        )
        for prefix, viewset, name in router.registry
        if hasattr(viewset, "export")
    ),
    path("schema/", SpectacularAPIView.as_view(renderer_classes=_SCHEMA_RENDERERS), name="schema"),
    path("docs/", Docs.as_view(url_name="api:schema"), name="docs"),
    re_path(r"^(?P<unknown>[\s\S]+)$", NoSuchRoute.as_view(), name="unknown"),
]
