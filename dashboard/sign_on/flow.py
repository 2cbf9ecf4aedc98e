"""The authorization code flow with PKCE, built on mozilla-django-oidc.

The library reads its endpoints from the settings, and checks neither a token's issuer nor its
audience. These subclasses get the endpoints by discovery, and check both. The library's lookup of
users by e-mail address is not used.
"""

from functools import cached_property
from typing import Any
from urllib.parse import quote_plus

import jwt
import requests
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from mozilla_django_oidc.auth import OIDCAuthenticationBackend
from mozilla_django_oidc.views import OIDCAuthenticationRequestView

from dashboard.settings.oidc import Client
from dashboard.sign_on.provider import SignOnError, discover, provider_error, request_error

Claims = dict[str, Any]

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_CLOCK_SKEW = 60  # In seconds.
# Only these OAuth error codes are shown to the user. An attacker could put any other text into the
# callback's URL.
_KNOWN_ERRORS = (
    *("access_denied", "invalid_request", "invalid_scope", "unauthorized_client", "invalid_grant"),
    *("unsupported_response_type", "server_error", "temporarily_unavailable", "invalid_client"),
)


_ASKED_FOR_GROUPS = "oidc_asked_for_groups"  # A key in the session.


class GroupsScopeRefused(Exception):
    """The provider advertises the `groups` scope but refuses it to this client, as Keycloak can."""


class _DiscoveredSettings:
    """Gives the library its settings from discovery. PILOTHOUSE_SETTINGS can override them."""

    def __init__(self, client: Client, *, with_groups: bool = True) -> None:
        self.client, self.provider = client, discover(client)
        is_listed = "groups" in (self.provider.get("scopes_supported") or ())
        self.adds_groups_scope = with_groups and is_listed
        super().__init__()

    def get_settings(self, name: str, default: object = None) -> Any:
        return getattr(settings, name, self._discovered.get(name, default))

    @cached_property
    def _discovered(self) -> dict[str, object]:
        provider = self.provider
        methods = provider.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        return {
            "OIDC_OP_AUTHORIZATION_ENDPOINT": provider["authorization_endpoint"],
            "OIDC_OP_TOKEN_ENDPOINT": provider["token_endpoint"],
            "OIDC_OP_JWKS_ENDPOINT": provider["jwks_uri"],
            "OIDC_OP_USER_ENDPOINT": provider.get("userinfo_endpoint"),
            "OIDC_RP_CLIENT_ID": self.client.id,
            "OIDC_RP_CLIENT_SECRET": self.client.secret,
            "OIDC_RP_SCOPES": "openid email profile" + " groups" * self.adds_groups_scope,
            "OIDC_RP_SIGN_ALGO": "RS256",  # This only selects the provider's public keys.
            "OIDC_TOKEN_USE_BASIC_AUTH": "client_secret_basic" in methods,
            "OIDC_USE_PKCE": True,
            "OIDC_AUTHENTICATION_CALLBACK_URL": "sign-on-callback",
        }


class _AuthorizationView(_DiscoveredSettings, OIDCAuthenticationRequestView):  # type: ignore[misc]
    pass


class _Exchange(_DiscoveredSettings, OIDCAuthenticationBackend):  # type: ignore[misc]
    def get_token(self, payload: dict[str, str]) -> Any:
        """Send the client's id only once. The library sends it twice, which Okta refuses."""
        auth = None
        if self.get_settings("OIDC_TOKEN_USE_BASIC_AUTH"):
            # OAuth requires form-encoding, which matters if a value has a colon, + or %.
            auth = quote_plus(payload.pop("client_id")), quote_plus(payload.pop("client_secret"))
        response = self._call("POST", self.OIDC_OP_TOKEN_ENDPOINT, data=payload, auth=auth)
        self.raise_token_response_error(response)
        return response.json()

    def retrieve_matching_jwk(self, token: str) -> jwt.PyJWK:
        """Find the signing key. Unlike the library, accept a single key that has no `kid`."""
        header = jwt.get_unverified_header(token)
        if (algorithm := header.get("alg")) not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        response = self._call("GET", self.OIDC_OP_JWKS_ENDPOINT)
        response.raise_for_status()
        keys = [
            key
            for key in response.json()["keys"]
            if key.get("use", "sig") == "sig" and key.get("alg", algorithm) == algorithm
        ]
        for key in keys:
            both_have_ids = "kid" in key and "kid" in header
            if key["kid"] == header["kid"] if both_have_ids else len(keys) == 1:
                return jwt.PyJWK(key, algorithm)
        raise provider_error("sent a token that names none of its published keys")

    def _call(self, method: str, url: str, **options: Any) -> requests.Response:
        return requests.request(
            method,
            url,
            verify=settings.OIDC_VERIFY_SSL,
            timeout=settings.OIDC_TIMEOUT,
            proxies=self.get_settings("OIDC_PROXY"),
            **options,
        )

    def raise_token_response_error(self, response: requests.Response) -> None:
        if response.status_code == 200:
            return
        error = next((each for each in _KNOWN_ERRORS if f'"{each}"' in response.text), "")
        if error == "invalid_client" or response.status_code == 401:
            raise SignOnError(
                "The provider refused PILOTHOUSE_OIDC_CLIENT_ID or PILOTHOUSE_OIDC_CLIENT_SECRET."
            )
        raise provider_error(f"refused the code with {error or f'HTTP {response.status_code}'}")

    def get_payload_data(self, token: str, key: Any) -> Claims:
        claims = jwt.decode(
            token,
            key,
            _ALGORITHMS,
            audience=self.client.id,
            issuer=self.provider["issuer"],
            leeway=_CLOCK_SKEW,
            options={"require": ["exp", "sub"]},
        )
        if claims.get("azp", self.client.id) != self.client.id:
            raise jwt.InvalidAudienceError
        return claims

    def get_or_create_user(self, access_token: str, id_token: str, payload: Claims) -> Claims:
        """Return the claims instead of a user. If they lack groups, ask the userinfo endpoint."""
        if settings.OIDC_GROUPS_CLAIM in payload or not self.OIDC_OP_USER_ENDPOINT:
            return payload
        more = self.get_userinfo(access_token, id_token, payload)
        if more["sub"] != payload["sub"]:
            raise provider_error("named two different people")
        return {**more, **payload}


def begin(request: HttpRequest, client: Client, *, with_groups: bool = True) -> HttpResponse:
    """Redirect the browser to the provider."""
    view = _AuthorizationView(client, with_groups=with_groups)
    request.session[_ASKED_FOR_GROUPS] = view.adds_groups_scope
    response: HttpResponse = view.get(request)
    return response


def finish(request: HttpRequest, client: Client) -> Claims:
    """Exchange the code in the provider's callback for the user's claims."""
    begun = request.session.get("oidc_states", {}).pop(request.GET.get("state"), None)
    if begun is None:
        raise SignOnError("That sign-on was not begun in this browser, or is over. Try again.", 400)
    request.session.save()  # Django does not save the session after a 5xx response.
    if error := request.GET.get("error"):
        if error == "invalid_scope" and request.session.get(_ASKED_FOR_GROUPS):
            raise GroupsScopeRefused
        why = f" ({error})" if error in _KNOWN_ERRORS else ""
        raise SignOnError(f"The provider did not sign you on{why}.", 403)
    try:
        claims: Claims | None = _Exchange(client).authenticate(
            request, nonce=begun["nonce"], code_verifier=begun["code_verifier"]
        )
    except requests.RequestException as failure:
        raise request_error(failure) from None
    except (jwt.PyJWTError, SuspiciousOperation) as failure:
        raise provider_error(f"sent a token that is not valid ({type(failure).__name__})") from None
    except (AttributeError, LookupError, TypeError):  # The library does not validate the JSON.
        raise provider_error("sent an answer that OpenID Connect does not allow") from None
    if not claims:
        raise provider_error("did not say who you are")
    return claims
