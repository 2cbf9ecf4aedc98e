"""Fetches a metrics page, with limits on its size and on the time that it takes."""

import ssl
from http import HTTPStatus

import aiohttp

from pilothouse.kube.network import network_cause
from pilothouse.observe.targets import ScrapeTarget

MAX_BYTES = 16 * 2**20  # This applies to the decompressed page.


class Unreadable(Exception):
    """The page cannot be read. The message says why, and quotes nothing from the page."""


async def fetch(target: ScrapeTarget, token: str | None) -> bytes:
    """Return the page. No redirect or proxy is used, so the token reaches only the URL's host."""
    headers = {"Accept": "text/plain;version=0.0.4"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    limit = aiohttp.ClientTimeout(total=target.timeout, ceil_threshold=float("inf"))
    try:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=limit) as session,
            session.get(target.url, ssl=_trust(target), allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise Unreadable(_refusal(response.status, target))
            _check_size(response.content_length or 0)
            page = bytearray()
            async for chunk in response.content.iter_any():
                page += chunk
                _check_size(len(page))
            return bytes(page)
    except TimeoutError:
        raise Unreadable(f"It did not arrive within the limit of {target.timeout:g} s.") from None
    except aiohttp.ClientResponseError:
        raise Unreadable("Its answer is not HTTP.") from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise Unreadable(
            f"Its certificate is not trusted: {network_cause(error)}. Name its CA with "
            "--scrape-ca. For Kubebuilder's self-signed certificate, use --scrape-kubebuilder."
        ) from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unreadable(f"It cannot be reached: {network_cause(error)}.") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Unreadable(f"It is over the limit of {MAX_BYTES // 2**20} MiB.")


def _trust(target: ScrapeTarget) -> ssl.SSLContext | bool:
    if target.ca_file is None:
        # Kubebuilder creates its default certificate at each start, so nothing can verify it.
        # Verification is skipped only with the ServiceAccount's token, which can only read metrics.
        return target.account is None
    try:
        context = ssl.create_default_context(cafile=target.ca_file)
    except OSError:
        raise Unreadable(f"{target.ca_file} cannot be read, or holds no PEM certificate.") from None
    # Go accepts certificates that Python's strict check refuses, so that check is turned off.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _refusal(status: int, target: ScrapeTarget) -> str:
    if 300 <= status < 400:
        return f"It answers with a redirect ({status}), and none is followed. Name the final URL."
    if status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"It answers with the status {status}."
    if not (target.token_file or target.account):
        return f"It wants a token ({status}). Use --scrape-kubebuilder or --scrape-token-file."
    if not target.is_private:
        return f"It wants a token ({status}), and none is sent over plain http. Use https."
    return f"It refuses the token ({status}), whose account must be allowed to get /metrics."
