"""Names that differ only in case, in every way that a user is made."""

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from dashboard.accounts.bootstrap import ensure_admin
from dashboard.sign_on.users import _new_user
from tests.support import factories as make
from tests.support.pages import Html

pytestmark = pytest.mark.django_db

USERS = "/admin/auth/user/"
PAIRS = [("ann", "Ann"), ("änn", "ÄNN")]


def rename(client, user, name):
    form = {"username": name, "is_active": "on"}
    form |= {"date_joined_0": "2030-01-01", "date_joined_1": "00:00"}
    return client.post(f"{USERS}{user.pk}/change/", form)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_the_admin_neither_adds_nor_renames_to_a_name_in_another_case(superuser, first, second):
    ann, bob = make.user(first), make.user("bob")
    added = superuser.post(f"{USERS}add/", {"username": second, "usable_password": "false"})
    for response in (added, rename(superuser, bob, second)):
        assert f"The user {first} exists already." in Html(response).text
    assert rename(superuser, ann, second).status_code == 302


@pytest.mark.parametrize(
    "words",
    [
        "login_link Ann --create viewer",
        "token Ann --create viewer",
        "createsuperuser --no-input --username Ann --email ann@example.com",
    ],
)
def test_no_command_makes_a_name_in_another_case(words):
    make.user("ann")
    with pytest.raises(CommandError, match="The user ann exists already"):
        call_command(*words.split())
    assert User.objects.count() == 1


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_single_sign_on_numbers_a_name_that_is_taken_in_another_case(first, second):
    make.user(first)
    assert _new_user({"preferred_username": second}).username == f"{second}-2"


def test_a_start_makes_no_admin_beside_a_user_named_admin_in_capitals(tmp_path):
    make.user("ADMIN")
    assert ensure_admin(tmp_path) is None


def test_a_pair_from_an_earlier_release_keeps_working(superuser, client, tmp_path):
    for user in User.objects.bulk_create([User(username="ann"), User(username="Ann")]):
        assert rename(superuser, user, user.username).status_code == 302
        user.set_password(f"secret of {user}")
        user.save()
        client.post("/login/", {"username": user.username, "password": f"secret of {user}"})
        assert client.session["_auth_user_id"] == str(user.pk)
    dump = str(tmp_path / "users.json")
    call_command("dumpdata", "auth.user", output=dump)
    User.objects.filter(username="Ann").delete()
    call_command("loaddata", dump)
    assert User.objects.filter(username__iexact="ann").count() == 2
