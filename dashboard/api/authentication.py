"""Authenticates API requests by `Authorization: Bearer <token>`."""

from django.contrib.auth.models import User
from django.utils import timezone
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from dashboard.accounts.sso_expiry import tokens_expire_at
from dashboard.accounts.tokens import find_token
from dashboard.models import ApiToken


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer":
            return None
        if not (token := find_token(secret.strip())):
            raise AuthenticationFailed("This token is unknown, expired or revoked.")
        if (expiry := tokens_expire_at(token.user)) and expiry <= timezone.now():
            raise AuthenticationFailed("This token has lapsed until its user signs on again.")
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="pilothouse"'
