from dashboard.accounts.tokens import create_token
from dashboard.models import ApiToken
from tests.support.pages import HTMX, Html, text


def status_with(client, secret):
    headers = {"Authorization": f"Bearer {secret}"}
    return client.get("/api/v1/controllers/", headers=headers).status_code


def test_a_token_is_shown_once_and_works_until_it_is_revoked(viewer, client):
    made = viewer.post("/tokens/new/", {"name": "ci", "expires_at": "7d"}, headers=HTMX)
    secret = Html(made, "secret").text
    assert "no-store" in made["Cache-Control"]
    assert status_with(client, secret) == 200
    assert "expires in 6 d" in text(viewer, "/tokens/")
    assert secret.encode() not in viewer.get("/tokens/").content

    viewer.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/")
    assert status_with(client, secret) == 401
    assert "You have no tokens" in text(viewer, "/tokens/")


def test_a_token_needs_a_name(viewer):
    assert "required" in Html(viewer.post("/tokens/new/", {"name": " "}, headers=HTMX)).text
    assert not ApiToken.objects.exists()


def test_nobody_sees_or_revokes_the_tokens_of_another(viewer, superuser, client):
    token, secret = create_token(viewer.user, "theirs", by="viewer")
    assert "theirs" not in text(superuser, "/tokens/")
    assert superuser.post(f"/tokens/{token.pk}/revoke/").status_code == 404
    assert status_with(client, secret) == 200
