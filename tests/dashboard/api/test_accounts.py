"""The first user, tokens and sign-in links."""

import pytest
from django.utils import timezone

from controllers_app.models import AuditEntry
from dashboard.accounts.bootstrap import ensure_admin
from dashboard.accounts.tokens import (
    create_token,
    find_token,
    login_link_user,
    make_login_link,
    redeem_login_link,
    revoke_token,
)
from dashboard.models import ApiToken, LoginLink
from pilothouse.inputs.errors import StartupError
from tests.support.factories import user

pytestmark = pytest.mark.django_db


def test_the_admin_has_no_password_and_one_private_token(tmp_path):
    admin = ensure_admin(tmp_path)
    file = tmp_path / "admin.token"
    secret = file.read_text().strip()
    assert ensure_admin(tmp_path) == admin == find_token(secret).user
    assert ApiToken.objects.count() == 1
    assert not admin.has_usable_password()
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_new_token_file_replaces_the_old_token(tmp_path):
    file = tmp_path / "admin.token"
    ensure_admin(tmp_path)
    old = file.read_text().strip()
    file.unlink()
    ensure_admin(tmp_path)
    assert find_token(old) is None
    assert find_token(file.read_text().strip())


def test_a_restart_does_not_revive_a_revoked_token(tmp_path, settings):
    settings.ADMIN_TOKEN = "given-in-the-environment"
    ensure_admin(tmp_path)
    assert not (tmp_path / "admin.token").exists()
    revoke_token(find_token(settings.ADMIN_TOKEN), by="ann")
    ensure_admin(tmp_path)
    assert find_token(settings.ADMIN_TOKEN) is None


def test_a_guessable_admin_token_is_refused(tmp_path):
    (tmp_path / "admin.token").write_text("admin")
    with pytest.raises(StartupError, match=r"token must hold at least 16.* a new one made\.$"):
        ensure_admin(tmp_path)


def test_no_secret_is_stored():
    _, token = create_token(user("ann"), "laptop", by="ann")
    link = make_login_link("ann", "http://localhost").split("/")[-2]
    stored = str([list(model.objects.values()) for model in (ApiToken, LoginLink, AuditEntry)])
    assert "laptop" in stored
    assert token not in stored
    assert link not in stored


def test_revoking_twice_is_audited_once():
    token, _ = create_token(user("ann"), "laptop", by="ann")
    assert [revoke_token(token, by="ann") for _ in range(2)] == [True, False]
    assert AuditEntry.objects.filter(action="revoke-token").count() == 1


def test_a_link_works_once_and_not_after_it_expires():
    ann = user("ann")
    used, expired = (make_login_link("ann", "http://localhost/").split("/")[-2] for _ in range(2))
    assert login_link_user(used) == ann
    assert [redeem_login_link(used) for _ in range(2)] == [ann, None]
    LoginLink.objects.update(expires_at=timezone.now())
    assert redeem_login_link(expired) is None
