"""The REST API client of the commands. It uses HTTP with `--url`, and otherwise calls the views."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

import requests
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.urls import resolve
from orjson import JSONDecodeError, dumps, loads
from rest_framework.test import APIRequestFactory, force_authenticate

from dashboard.accounts.audit import terminal_user
from dashboard.checks.middleware import keep_findings_current
from dashboard.management.tables import printable
from pilothouse.handlers.tracebacks import previous_error

TOKEN_VARIABLE = "PILOTHOUSE_TOKEN"
_TIMEOUT = 30
_MOST_BYTES = 64 * 2**20


class Api:
    def get(self, route: str, **query: object) -> Any:
        return self.call("GET", route, query)[1]

    def rows(self, route: str, **query: object) -> Iterator[Any]:
        """Yield every item of a paginated list.

        Only the cursor of each `next` link is used, so the token is never sent to another host.
        """
        while True:
            page = self.get(route, **query)
            yield from page["results"]
            if not page["next"]:
                return
            query["cursor"] = parse_qs(urlsplit(page["next"]).query)["cursor"][0]

    def call(
        self,
        method: str,
        route: str,
        query: Mapping[str, object] | None = None,
        body: object = None,
    ) -> tuple[int, Any]:
        """Return the response's status and body. Raise the API's error as a `CommandError`."""
        given = {name: value for name, value in (query or {}).items() if value}
        path = f"/api/v1/{route}?{urlencode(given, errors='replace')}"
        try:
            sent = b"" if body is None else dumps(body)
        except TypeError:
            raise CommandError("An argument is not valid Unicode.") from None
        status, content = self._send(method, path, sent)
        try:
            answer = loads(content) if content else {}
        except JSONDecodeError:
            answer = None
        if not isinstance(answer, dict):
            raise CommandError(f"The answer (HTTP {status}) is not a Pilothouse dashboard's.")
        if status >= 300:
            by_field = [text for texts in answer.get("fields", {}).values() for text in texts]
            raise CommandError(
                printable(" ".join(by_field) or answer.get("detail") or f"HTTP {status}")
            )
        return status, answer

    def _send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        raise NotImplementedError


class LocalApi(Api):
    """Calls the views in this process as a superuser, since the caller can open the database.

    The audit log names the operating system's user.
    """

    def _send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        factory = APIRequestFactory(SERVER_NAME="localhost")
        request: Any = factory.generic(method, path, body.decode(), "application/json")
        force_authenticate(request, User(username=terminal_user(), is_superuser=True))
        view, arguments, keywords = resolve(request.path)
        respond = keep_findings_current(lambda _: view(request, *arguments, **keywords).render())
        response: Any = respond(request)
        return response.status_code, response.content


class RemoteApi(Api):
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/").removesuffix("/api/v1")
        if not re.fullmatch(r"https?://[^\s?#@]+", self._url):
            raise CommandError(
                "--url is the dashboard's address, as in https://pilothouse.example.com."
            )
        if not re.fullmatch(r"[!-~]+", token := os.environ.get(TOKEN_VARIABLE, "").strip()):
            raise CommandError(
                f"--url needs a token in {TOKEN_VARIABLE}. Create one on the dashboard's "
                "API tokens page."
            )
        self._token, self._session = token, requests.Session()
        # Setting `auth` also keeps a .netrc from replacing the token.
        self._session.auth = self._authorize

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        try:
            with self._session.request(
                method,
                self._url + path,
                data=body,
                headers={"Content-Type": "application/json"},
                timeout=_TIMEOUT,
                allow_redirects=False,
                stream=True,
            ) as response:
                content = b""
                for chunk in response.iter_content(2**20):
                    if len(content := content + chunk) > _MOST_BYTES:
                        raise CommandError(f"The answer from {self._url} is over 64 MiB.")
        except requests.RequestException as error:
            raise CommandError(f"Cannot reach {self._url}: {_root_cause(error)}") from None
        if response.is_redirect:
            elsewhere = printable(response.headers["Location"].partition("/api/v1/")[0])
            raise CommandError(
                f"{self._url} redirects to {elsewhere}. If you trust that, give it as --url."
            )
        return response.status_code, content


def _root_cause(error: BaseException) -> BaseException:
    cause = previous_error(error)
    return error if cause is None else _root_cause(cause)
