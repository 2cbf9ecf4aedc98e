"""The child process that calls Apprise. It reads one JSON request, and prints one JSON answer.

Apprise and its HTTP libraries put URLs in their logs and exceptions. None of that text leaves this
process: an answer holds only fixed sentences, status codes and the names of services.
"""

import html
import json
import logging
import re
import signal
import smtplib
import socket
import ssl
import sys
from contextlib import redirect_stdout
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from apprise.conversion import convert_between
from apprise.plugins import N_MGR

from dashboard.notifications.messages import Line, Message

# Apprise closes these services' alerts by an id that it keeps on disk. Workers do not share a disk,
# so they cannot close them.
_CANNOT_CLOSE = ("Opsgenie", "Jira")
_CAUSES = (
    (ssl.SSLCertVerificationError, "Its TLS certificate is not trusted."),
    (ssl.SSLError, "The TLS handshake failed."),
    (socket.gaierror, "Its host name was not found."),
    (ConnectionRefusedError, "It refused the connection."),
    (TimeoutError, "It did not answer in time."),
    (ConnectionError, "It closed the connection."),
    (smtplib.SMTPAuthenticationError, "The mail server refused the user name or password."),
    (smtplib.SMTPRecipientsRefused, "The mail server refused the recipients."),
    (smtplib.SMTPNotSupportedError, "The mail server does not offer TLS or signing in."),
    (smtplib.SMTPException, "The mail server did not accept the message."),
    (OSError, "It cannot be reached."),
)


class BadUrl(Exception):
    """The message says what is wrong with the URL, and quotes no part of it."""


def describe(url: str) -> dict[str, str]:
    """Return the name and the kind of the URL's service."""
    service = _load(url)
    name = str(service.service_name)
    if name in _CANNOT_CLOSE:
        return {"service": name, "kind": "open-only"}
    return {"service": name, "kind": "pager" if _incident_option(service) else "plain"}


def send(url: str, message: Message) -> str:
    """Send the message. Return "" on success, and otherwise the reason for the failure."""
    service = _load(url)
    if option := _incident_option(service):
        # With the action "map", a message of type "success" closes the incident. By default it
        # would open another incident.
        options = urlencode({"action": "map", option: message.incident})
        own = service.url()
        service = _load(f"{own}{'&' if '?' in own else '?'}{options}")
    body_format = service.resolve_format(NotifyFormat.TEXT)
    failure = _FailureReader()
    logger = logging.getLogger("apprise")
    logger.addHandler(failure)
    try:
        is_sent = Apprise(service).notify(
            title=message.title,
            body=_body(message.lines, body_format),
            notify_type=message.tone,
            body_format=body_format,
        )
    finally:
        logger.removeHandler(failure)
    return "" if is_sent else failure.cause or "It did not accept the message."


def _load(url: str) -> NotifyBase:
    if re.search(r"[,;]\w+://", url):
        raise BadUrl("holds several URLs. Separate them with spaces")
    asset = AppriseAsset(
        app_id="Pilothouse",
        app_desc="Pilothouse",
        image_url_mask="",
        image_url_logo="",
        interpret_emojis=False,
        interpret_escapes=False,
    )
    if service := Apprise.instantiate(url, asset=asset):
        if service.port and not 0 < service.port < 2**16:
            raise BadUrl("has a port outside 1 to 65535")
        return service
    scheme, separator, _ = url.lower().partition("://")
    if not separator:
        raise BadUrl("has no scheme, such as slack://. Write a space inside a URL as %20")
    if scheme in ("http", "https"):
        raise BadUrl("is not an address that Apprise knows. For a webhook, use json:// or jsons://")
    if scheme not in N_MGR:
        raise BadUrl("has a scheme that Apprise does not know")
    plugin = N_MGR[scheme]
    if not plugin.enabled:
        raise BadUrl(f"is for {plugin.service_name}, which needs a package that is not installed")
    raise BadUrl(
        f"is not a valid {plugin.service_name} URL: a part is missing or malformed. "
        f"See {plugin.setup_url}"
    )


def _incident_option(service: NotifyBase) -> str:
    """Return the URL option that names an incident, or "" if the service has no incidents."""
    options: dict[str, Any] = service.template_args
    if "map" not in options.get("action", {}).get("values", ()):
        return ""
    return next((name for name in ("dedup", "entity_id", "alias") if name in options), "")


def _body(lines: list[Line], body_format: NotifyFormat) -> str:
    """Write the lines in the service's format. Apprise's own conversion would break the links."""
    if body_format == NotifyFormat.HTML:
        return "<br>".join(
            ('<a href="{0}">{0}</a>' if is_link else "{0}").format(html.escape(text))
            for text, is_link in lines
        )
    if body_format == NotifyFormat.MARKDOWN:
        return "\n\n".join(
            f"[{text}]({text})" if is_link else convert_between("text", body_format, text)
            for text, is_link in lines
            if text
        )
    return "\n".join(line.text for line in lines)


class _FailureReader(logging.Handler):
    """Works out why a delivery failed, from Apprise's log.

    Apprise logs a failure while it is handling the exception, so `emit` can read that exception.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.cause = self.cause or _cause_of(sys.exception()) or _status_in(record.getMessage())


def _cause_of(error: BaseException | None) -> str:
    chain = []
    while error is not None:
        chain.append(error)
        error = error.__context__
    known = (cause for kind, cause in _CAUSES if any(isinstance(each, kind) for each in chain))
    return next(known, "")


def _status_in(warning: str) -> str:
    if not (found := re.search(r"\berror=(\d{3})\b", warning)):
        return ""
    phrases = {str(status.value): f" {status.phrase}" for status in HTTPStatus}
    return f"It answered HTTP {found[1]}{phrases.get(found[1], '')}."


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    if "message" in request:
        title, lines, tone, incident = request["message"]
        message = Message(title, [Line(*line) for line in lines], tone, incident)
        return {"error": send(request["url"], message)}
    services = []
    for position, url in enumerate(request["urls"], start=1):
        try:
            services.append(describe(url))
        except BadUrl as error:
            return {"error": f"URL {position} {error}"}
        except Exception:  # Some services' parsers raise on a malformed URL.
            return {"error": f"URL {position} is malformed"}
    return {"error": "", "services": services}


if __name__ == "__main__":
    # The alarm limits this process's time even if its parent has been killed.
    signal.alarm(int(sys.argv[1]))
    with redirect_stdout(sys.stderr):
        answer = _answer(json.load(sys.stdin))
    print(json.dumps(answer))
