"""The page on which users change their own password, or set their first one."""

from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from core_app.pages.serving import done, render_dialog, view
from dashboard.accounts import throttle
from dashboard.accounts.sso_expiry import is_sso_user


class ThrottledChangeForm(PasswordChangeForm):
    """Counts a wrong old password against the same limits as the sign-in form."""

    address = ""

    def clean_old_password(self) -> str:
        who = self.user.get_username(), self.address
        if wait := throttle.begin_attempt(*who):
            raise throttle.too_many_attempts(wait)
        password = super().clean_old_password()
        throttle.clear_failures(*who)
        return password


@view("GET", "POST")
def change_password(request: HttpRequest) -> HttpResponse:
    user, posted = request.user, request.POST if request.method == "POST" else None
    assert isinstance(user, User)
    if is_sso_user(user):
        raise BadRequest("You sign in through single sign-on, so you have no password here.")
    form: SetPasswordForm[User] | ThrottledChangeForm = SetPasswordForm(user, posted)
    if user.has_usable_password():
        form = ThrottledChangeForm(user, posted)
        form.address = request.META.get("REMOTE_ADDR", "")
    for field in form.fields.values():
        field.help_text = ""
    if form.is_valid():
        form.save()
        update_session_auth_hash(request, user)
        message = "Your password is changed, and your other sessions are signed out."
        return done(request, message, reverse("overview"))
    return render_dialog(
        request, "dashboard/accounts/password.html", {"form": form, "title": "Password"}
    )
