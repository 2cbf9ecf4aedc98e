"""Single sign-on against a provider on loopback. tests/browser has the same road in Chromium."""

from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils import timezone

from controllers_app.models import AuditEntry
from dashboard.accounts.tokens import make_login_link
from dashboard.settings import oidc
from dashboard.sign_on import flow
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.browser import Provider
from tests.support.command import closed_port
from tests.support.pages import Html, text

pytestmark = [pytest.mark.integration, pytest.mark.django_db]


@pytest.fixture(scope="module")
def running():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(running, settings, caplog):
    groups = "sre=operator,dev=viewer,typo=viewers"
    groups += ",hd:example.com=viewer,email:Ann@example.com=operator"
    variables = running.register("http://testserver", groups)
    settings.OIDC = oidc.client(lambda name: variables[f"PILOTHOUSE_{name}"])
    running.describe("ann", preferred_username="ann", groups=["sre", "unmapped"])
    yield running
    ours = [each for each in caplog.get_records("call") if each.name != "werkzeug"]
    assert not any(settings.OIDC.secret in each.getMessage() for each in ours)


def way_back(provider, browser, subject="ann", **query):
    """The address that the provider sends the browser back to."""
    leaving = browser.get("/login/sso/", query)["Location"]
    return provider.call("POST", leaving, data={"sub": subject}).headers["Location"]


def sign_on(provider, subject="ann", **query):
    browser = Client()
    browser.answer = browser.get(way_back(provider, browser, subject, **query))
    return browser


def refusal(response):
    assert "_auth_user_id" not in response.client.session
    return response.status_code, Html(response, "refusal").text


def groups_of(name):
    return {group.name for group in User.objects.get(username=name).groups.all()}


def move_clock(monkeypatch, **length):
    then = timezone.now() + timedelta(**length)
    monkeypatch.setattr(timezone, "now", lambda: then)


def test_groups_are_mapped_afresh_and_audited(provider):
    first = sign_on(provider, next="/findings/?code=spinning")
    assert first.answer["Location"] == "/findings/?code=spinning"
    assert groups_of("ann") == {"operator"}

    provider.describe("ann", preferred_username="renamed", groups="dev")
    assert sign_on(provider, next="https://elsewhere.invalid/").answer["Location"] == "/"
    assert groups_of("ann") == {"viewer"}
    assert first.post("/pauses/1/resume/").status_code == 403
    assert list(AuditEntry.objects.order_by("id").values_list("by", "target", "detail")) == [
        ("(sign-on)", "user ann", detail)
        for detail in ("", "added group operator", "removed group operator", "added group viewer")
    ]


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"groups": ["operator"]}, "You are in none of the groups that PILOTHOUSE_OIDC_GROUPS"),
        ({}, "The provider sent no groups claim"),
        ({"groups": ["typo"]}, "PILOTHOUSE_OIDC_GROUPS names a group that does not exist here"),
        ({"groups": ["/guests/sre"]}, "You are in none"),
        ({"groups": ["hd:example.com", "email:ann@example.com"]}, "You are in none"),
        ({"email": "ann@example.com", "email_verified": False}, "The provider sent no groups"),
        ({"email": "bob@example.com", "email_verified": True}, "The provider sent no groups"),
        ({"_claim_names": {"groups": "src1"}}, "You are in too many groups"),
        ({"hasgroups": True}, "You are in too many groups"),
    ],
)
def test_a_person_in_no_mapped_group_gets_no_account(provider, claims, said):
    provider.describe("ann", **claims)
    status, sentence = refusal(sign_on(provider).answer)
    assert (status, User.objects.count(), Group.objects.count()) == (403, 0, 2)
    assert sentence.startswith(said)


def test_no_name_or_address_leads_to_someone_elses_account(provider):
    local = make.user("Ann", email="ann@example.com", is_superuser=True)
    for subject in ("first", "second"):
        claims = {"preferred_username": "ann", "email": local.email, "email_verified": True}
        provider.describe(subject, groups=["dev"], **claims)
        sign_on(provider, subject)
    provider.describe("third", preferred_username="(pilothouse)", groups=["dev"])
    sign_on(provider, "third")
    made = User.objects.filter(identity__isnull=False, is_superuser=False).order_by("id")
    assert [each.username for each in made] == ["ann-2", "ann-3", "-pilothouse-"]
    assert groups_of("Ann") == set()


def test_a_cookie_lasts_eight_hours_and_a_token_seven_days_from_the_last_sign_on(
    provider, monkeypatch
):
    browser, by_link = sign_on(provider), Client()
    by_link.post(make_login_link("ann", ""))
    api, local = Api(User.objects.get(username="ann")), Api(make.user("viewer"))
    assert "Your tokens work until" in text(browser, "/tokens/")

    move_clock(monkeypatch, hours=7, minutes=55)
    assert browser.post("/tokens/new/", {"name": "use extends nothing"}).status_code == 200
    assert by_link.get("/").status_code == 200
    move_clock(monkeypatch, minutes=5)
    assert [each.get("/").get("Location") for each in (browser, by_link)] == ["/login/?next=/"] * 2

    move_clock(monkeypatch, days=6, hours=15, minutes=55)
    assert api.read("status/")["user"] == "ann"
    move_clock(monkeypatch, minutes=5)
    lapsed = api.get("/api/v1/status/")
    assert lapsed.status_code == 401
    assert lapsed.json()["detail"] == "This token has lapsed until its user signs on again."
    assert local.read("status/")["user"] == "viewer"
    sign_on(provider)
    assert api.read("status/")["user"] == "ann"


def test_a_sign_on_with_no_group_left_ends_cookies_and_tokens_at_once(provider):
    browser = sign_on(provider)
    User.objects.update(is_superuser=True)  # a right that no group gave
    api = Api(User.objects.get())
    provider.describe("ann", groups=[])
    assert refusal(sign_on(provider).answer)[0] == 403
    assert (browser.get("/").status_code, api.get("/api/v1/").status_code) == (302, 401)
    assert groups_of("ann") == set()


def test_no_password_outlasts_the_groups(provider):
    assert sign_on(provider).get("/password/").status_code == 400
    user = User.objects.get()
    user.set_password("set by an admin")
    user.save()
    tried = Client().post("/login/", {"username": "ann", "password": "set by an admin"})
    assert "do not match" in Html(tried).text


def test_a_deactivated_user_stays_out(provider):
    browser = sign_on(provider)
    User.objects.update(is_active=False)
    assert refusal(sign_on(provider).answer) == (403, "Your account here has been deactivated.")
    assert browser.get("/").status_code == 302


def test_the_way_back_works_once_and_only_in_the_browser_that_left(provider):
    browser = Client()
    asked = parse_qs(urlsplit(browser.get("/login/sso/")["Location"]).query)
    assert asked["code_challenge_method"] == ["S256"]
    address = way_back(provider, browser)
    assert refusal(Client().get(address))[0] == 400
    assert browser.get(address).status_code == 302
    assert browser.get(address).status_code == 400
    assert browser.get("/login/sso/callback/?error=access_denied").status_code == 400
    assert browser.get("/").status_code == 200


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({}, ""),
        ({"aud": "another client"}, "InvalidAudienceError"),
        ({"azp": "another client"}, "InvalidAudienceError"),
        ({"iss": "https://elsewhere.invalid"}, "InvalidIssuerError"),
        ({"exp": 1}, "ExpiredSignatureError"),
        ({"nonce": "another"}, "SuspiciousOperation"),
        ({"signed_by": "another key"}, "InvalidSignatureError"),
    ],
)
def test_a_token_must_be_the_providers_and_meant_for_us(provider, monkeypatch, change, error):
    """The provider's token is changed, and signed with a key that stands in for its own."""
    key, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    get_token = flow._Exchange.get_token

    def changed(self, payload):
        answer = get_token(self, payload)
        claims = jwt.decode(answer["id_token"], options={"verify_signature": False}) | change
        del claims["groups"]  # so that they are read from the userinfo endpoint
        signer = other if "signed_by" in change else key
        return answer | {"id_token": jwt.encode(claims, signer, "ES256")}

    monkeypatch.setattr(flow._Exchange, "get_token", changed)
    monkeypatch.setattr(flow._Exchange, "retrieve_matching_jwk", lambda *_: key.public_key())
    answer = sign_on(provider).answer
    if error:
        assert refusal(answer)[1].endswith(f"sent a token that is not valid ({error}).")
    else:
        assert groups_of("ann") == {"operator"}


def test_a_wrong_secret_is_named_but_not_shown(provider, settings):
    settings.OIDC = replace(settings.OIDC, secret="hush")
    answer = sign_on(provider).answer
    assert "PILOTHOUSE_OIDC_CLIENT_SECRET" in refusal(answer)[1]
    assert b"hush" not in answer.content


def test_a_bad_issuer_is_one_sentence_that_names_the_variable(provider, settings, client):
    for issuer, said in (
        (f"http://127.0.0.1:{closed_port()}", "cannot be reached"),
        (f"{provider.url}/nothing", "answered with HTTP 404"),
    ):
        settings.OIDC = replace(settings.OIDC, issuer=issuer)
        sentence = f"The provider at PILOTHOUSE_OIDC_ISSUER {said}."
        assert refusal(client.get("/login/sso/")) == (502, sentence)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"issuer": "https://a.invalid"}, "calls itself 'https://a.invalid'"),
        ({"token_endpoint": "http://a.invalid/token"}, "has an endpoint that is not https"),
        ({"jwks_uri": None}, "does not describe itself"),
    ],
)
def test_a_provider_must_describe_itself_rightly(provider, monkeypatch, client, change, said):
    read = requests.Response.json
    monkeypatch.setattr(requests.Response, "json", lambda response: read(response) | change)
    assert said in refusal(client.get("/login/sso/"))[1]


@pytest.mark.parametrize(
    ("claims", "groups"),
    [
        pytest.param({"groups": ["/sre"]}, {"operator"}, id="Keycloak's path"),
        pytest.param({"hd": "example.com"}, {"viewer"}, id="Google's domain"),
        pytest.param({"email": "ann@Example.com", "email_verified": True}, {"operator"}, id="mail"),
    ],
)
def test_the_map_matches_what_providers_send(provider, claims, groups):
    provider.describe("ann", preferred_username="ann", **claims)
    sign_on(provider)
    assert groups_of("ann") == groups


def test_a_renamed_group_is_named(provider):
    Group.objects.filter(name="operator").update(name="on-call")
    assert refusal(sign_on(provider).answer)[1].endswith("does not exist here: operator.")


def test_the_client_authenticates_in_one_way_only(provider, monkeypatch):
    """Okta refuses a request that has the client's id both in the header and in the body."""
    send, sent = requests.Session.send, []
    monkeypatch.setattr(
        requests.Session, "send", lambda s, r, **o: sent.append(r) or send(s, r, **o)
    )
    sign_on(provider)
    (exchange,) = (each for each in sent if each.url.endswith("/token"))
    assert exchange.headers["Authorization"].startswith("Basic ")
    assert set(parse_qs(exchange.body)) == {"grant_type", "code", "redirect_uri", "code_verifier"}
    assert groups_of("ann") == {"operator"}


def test_a_refused_groups_scope_is_dropped_once(provider, monkeypatch, client):
    """Keycloak lists all of a realm's scopes, and refuses those that the client was not given."""
    discover = flow.discover
    monkeypatch.setattr(flow, "discover", lambda c: discover(c) | {"scopes_supported": ["groups"]})

    def asked(leaving):
        return parse_qs(urlsplit(leaving["Location"]).query)

    def refuse(leaving):
        query = {"error": "invalid_scope", "state": asked(leaving)["state"]}
        return client.get("/login/sso/callback/", query)

    first = client.get("/login/sso/")
    second = refuse(first)
    assert asked(first)["scope"] == ["openid email profile groups"]
    assert asked(second)["scope"] == ["openid email profile"]
    assert refusal(refuse(second)) == (403, "The provider did not sign you on (invalid_scope).")

    second = refuse(client.get("/login/sso/", {"next": "/findings/"}))
    back = provider.call("POST", second["Location"], data={"sub": "ann"}).headers["Location"]
    assert client.get(back)["Location"] == "/findings/"


@pytest.fixture(scope="module")
def rsa_keys():
    return [rsa.generate_private_key(65537, 2048) for _ in range(2)]


@pytest.mark.parametrize(
    ("kid", "published", "is_accepted"),
    [
        (None, [{}], True),
        (None, [{"kid": "a"}], True),
        ("a", [{}], True),
        (None, [{"use": "sig"}, {"use": "enc"}], True),
        ("a", [{"kid": "a"}, {}], True),
        (None, [{}, {}], False),
        ("a", [{"kid": "b"}], False),
        ("a", [{"kid": "b"}, {"kid": "a"}], False),
    ],
)
def test_a_single_key_needs_no_kid(provider, monkeypatch, rsa_keys, kid, published, is_accepted):
    """The provider's answers are rewritten: the first of the published keys signs the token."""
    read = requests.Response.json
    public = (jwt.algorithms.RSAAlgorithm.to_jwk(k.public_key(), as_dict=True) for k in rsa_keys)
    keys = [key | fields for key, fields in zip(public, published, strict=False)]

    def rewritten(response):
        body = read(response)
        if "id_token" in body:
            claims = jwt.decode(body["id_token"], options={"verify_signature": False})
            body["id_token"] = jwt.encode(claims, rsa_keys[0], "PS256", kid and {"kid": kid})
        return {"keys": keys} if "keys" in body else body

    monkeypatch.setattr(requests.Response, "json", rewritten)
    assert sign_on(provider).answer.status_code == (302 if is_accepted else 502)
