"""Describes in a few words why an HTTP request got no answer."""

import aiohttp


def network_cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else str(error.os_error)
        proxied = isinstance(error, aiohttp.ClientProxyConnectionError)
        return f"{cause} at the proxy" if proxied else cause
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return "the connection was cut"
    return str(error) or type(error).__name__
