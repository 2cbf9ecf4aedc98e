"""Steps that the tests in Chromium share, and a provider of single sign-on."""

from contextlib import ExitStack

import requests


def follow(target):
    """Click, and wait for the next page's scripts: its controls are there before they work."""
    with target.page.expect_navigation():
        target.click()


class Provider(ExitStack):
    """oidc-provider-mock on loopback, until it is closed. It knows only registered clients."""

    def __init__(self):
        from oidc_provider_mock import run_server_in_thread

        super().__init__()
        options = {"require_client_registration": True, "require_nonce": True}
        server = self.enter_context(run_server_in_thread(**options))
        self.url = f"http://localhost:{server.server_port}"

    def call(self, method, path, **options):
        url = self.url + path.removeprefix(self.url)
        response = requests.request(method, url, allow_redirects=False, timeout=30, **options)
        response.raise_for_status()
        return response

    def register(self, dashboard_url, groups):
        """The variables for a dashboard at that address."""
        body = {"redirect_uris": [f"{dashboard_url}/login/sso/callback/"]}
        client = self.call("POST", "/oauth2/clients", json=body).json()
        return {
            "PILOTHOUSE_OIDC_ISSUER": self.url,
            "PILOTHOUSE_OIDC_CLIENT_ID": client["client_id"],
            "PILOTHOUSE_OIDC_CLIENT_SECRET": client["client_secret"],
            "PILOTHOUSE_OIDC_GROUPS": groups,
        }

    def describe(self, subject, **claims):
        self.call("PUT", f"/users/{subject}", json=claims)
