"""The root URLconf: the health probe, the metrics, the REST API, the pages and the admin."""

from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from dashboard.api.metrics import Metrics
from dashboard.http.middleware import healthz
from dashboard.notifications.views import notifications
from dashboard.pages import find, objects, overview, password, sign_in, sign_on, tokens

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", Metrics.as_view(), name="metrics"),
    path("api/v1/", include("dashboard.api.urls")),
    path("", overview.overview, name="overview"),
    path("", include("controllers_app.pages.urls")),
    path("", include("webhooks_app.pages.urls")),
    path("object/", objects.object_page, name="object"),
    path("find/", find.find, name="find"),
    path("notifications/", notifications, name="notifications"),
    path("tokens/", tokens.token_list, name="tokens"),
    path("tokens/new/", tokens.create_token, name="create-token"),
    path("tokens/<int:pk>/revoke/", tokens.revoke_token, name="revoke-token"),
    path("password/", password.change_password, name="password"),
    path("login/", sign_in.SignIn.as_view(), name="login"),
    path("login/link/<str:secret>/", sign_in.login_link, name="login-link"),
    path("login/sso/", sign_on.begin, name="sign-on"),
    path("login/sso/callback/", sign_on.callback, name="sign-on-callback"),
    path("logout/", LogoutView.as_view(), name="logout"),
    # The next two routes shadow the admin's own.
    path("admin/login/", sign_in.admin_login, name="admin-login"),
    path("admin/password_change/", password.change_password),
    path("admin/", admin.site.urls),
]

handler400 = "dashboard.http.errors.bad_request"
handler500 = "dashboard.http.errors.server_error"
