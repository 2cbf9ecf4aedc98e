from contextlib import suppress

import requests

from pilothouse.testing import eventually


def probed(url):
    """The answer of kopf's liveness endpoint, once it gives one."""

    def ask():
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.trust_env = False
            return session.get(url, timeout=10, allow_redirects=False).json()
        return None

    return eventually(ask)
