"""Adding, changing and deleting users, and what the audit log says of it."""

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import Client

from controllers_app.models import AuditEntry
from dashboard.accounts.bootstrap import ensure_admin
from dashboard.accounts.tokens import create_token, find_token, login_link_user, make_login_link
from tests.support import factories as make

pytestmark = pytest.mark.django_db


@pytest.fixture
def ann():
    return make.user("ann", "viewer")


def audited():
    entries = AuditEntry.objects.exclude(by="setup").order_by("id")
    return [" ".join([e.by, e.action, e.target, e.detail]).strip() for e in entries]


def edit(client, user, **changes):
    form = {"username": user.username, "is_active": "on", "date_joined_0": "2030-01-01"}
    form |= {"date_joined_1": "00:00", "groups": [group.pk for group in user.groups.all()]}
    assert client.post(f"/admin/auth/user/{user.pk}/change/", form | changes).status_code == 302


def test_a_user_with_a_token_can_be_deleted(superuser, ann):
    _, secret = create_token(ann, "ci", by="setup")
    superuser.post(f"/admin/auth/user/{ann.pk}/delete/", {"post": "yes"})
    assert (User.objects.filter(username="ann").exists(), find_token(secret)) == (False, None)
    assert audited() == ["root delete-account user ann"]


def test_deactivating_revokes_tokens_and_links_for_good(superuser, ann):
    _, secret = create_token(ann, "ci", by="setup")
    link = make_login_link("ann", "", by="setup")
    edit(superuser, ann, is_active="")
    assert audited() == [
        "root change-account user ann no longer active",
        "root revoke-token token “ci” of ann",
    ]
    edit(superuser, ann)
    assert (find_token(secret), login_link_user(link.split("/")[-2])) == (None, None)


def test_an_admin_revokes_anyones_token(superuser, ann):
    token, secret = create_token(ann, "ci", by="setup")
    superuser.post("/admin/dashboard/apitoken/", {"action": "revoke", "_selected_action": token.pk})
    assert (find_token(secret), audited()) == (None, ["root revoke-token token “ci” of ann"])


def test_new_users_and_their_groups_are_audited_from_the_admin_and_a_terminal(superuser):
    superuser.post("/admin/auth/user/add/", {"username": "bob", "usable_password": "false"})
    edit(
        superuser, User.objects.get(username="bob"), groups=[Group.objects.get(name="operator").pk]
    )
    assert audited() == [
        "root create-account user bob",
        "root change-account user bob added group operator",
    ]
    call_command("login_link", "cy", create="viewer")
    assert audited()[3].endswith("(terminal) change-account user cy added group viewer")


def test_a_user_sets_and_then_changes_their_password(viewer):
    def post(new, **old):
        form = {"new_password1": new, "new_password2": new, **old}
        return viewer.post("/password/", form).status_code

    assert post("short") == 200
    assert post("first of many") == 302
    assert post("second of many") == post("second of many", old_password="wrong") == 200
    assert post("second of many", old_password="first of many") == 302
    assert viewer.get("/").status_code == 200
    assert Client().login(username="viewer", password="second of many")
    assert audited() == ["viewer change-account user viewer new password"] * 2
    for _ in range(5):
        post("third of many", old_password="guess")
    assert post("third of many", old_password="second of many") == 200


def test_a_renamed_admin_stays_the_only_one(tmp_path):
    User.objects.filter(pk=ensure_admin(tmp_path).pk).update(username="root")
    (tmp_path / "admin.token").unlink()
    assert ensure_admin(tmp_path) == User.objects.get()
    assert find_token((tmp_path / "admin.token").read_text().strip()).user.username == "root"
    call_command("login_link")


def test_a_deleted_admin_returns_only_if_no_superuser_is_left(tmp_path):
    ensure_admin(tmp_path).delete()
    other = make.user("other", is_superuser=True)
    assert ensure_admin(tmp_path) is None
    old_token = (tmp_path / "admin.token").read_text().strip()
    other.delete()
    assert ensure_admin(tmp_path).is_superuser
    assert find_token(old_token) is None


@pytest.mark.parametrize(
    ("asked", "reached"),
    [("/history/?q=a%20b&fold=off", "/history/?q=a%20b&fold=off"), ("https://example.com/", "/")],
)
def test_a_sign_in_link_opens_the_page_that_was_asked_for(client, ann, asked, reached):
    client.get("/login/", {"next": asked})
    assert client.post(make_login_link("ann", ""))["Location"] == reached
    assert client.post(make_login_link("ann", ""))["Location"] == "/"
