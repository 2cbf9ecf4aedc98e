"""What Apprise builds for each service. Its HTTP call is replaced, so nothing is sent."""

import json
import socket
from email.header import decode_header

import pytest
import requests

from dashboard.notifications import apprise_process
from dashboard.notifications.messages import Line, Message, plain

LINK = "https://pilothouse.example.com/findings/3/"
MARKUP = [
    "<!channel>",
    "<@U1>",
    "@everyone",
    "x@here",
    "@channel",
    "<at>Ann</at>",
    "[x](https://example.com)",
    "<https://example.com|x>",
    "<b>",
    "&lt;!here&gt;",
    ":fire:",
]
HOSTILE = plain(" ".join([*MARKUP, r"\n\x3c!channel\x3e"]), 500)
SLACK = "slack://TEAM00000/BOT000000/notarealtoken00000000000"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"


@pytest.fixture
def post(monkeypatch):
    """Returns the JSON bodies that Apprise would post for a URL and a message."""
    bodies = []

    def answer(session, request, **options):
        bodies.append(json.loads(request.body))
        response = requests.Response()
        response.status_code = 200
        response._content = b"ok" if "slack" in request.url else b'{"ok": true, "requestId": "1"}'
        return response

    def send(url, message):
        bodies.clear()
        assert apprise_process.send(url, message) == ""
        return list(bodies)

    monkeypatch.setattr(requests.Session, "send", answer)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It used the network."))
    return send


@pytest.mark.parametrize(
    ("url", "link"),
    [
        (SLACK, LINK),
        (f"{SLACK}?format=markdown", f"<{LINK}|"),
        (f"{SLACK}?blocks=yes", LINK),
        (DISCORD, LINK),
        (f"{DISCORD}?format=markdown", f"]({LINK})"),
        ("workflows://teams.invalid:443/abc/signature", f"]({LINK})"),
        ("tgram://100000000:not_a_real_token/12345", f'href=\\"{LINK}\\"'),
        ("gchat://workspace/key/token", f"<{LINK}|"),
        ("mmost://chat.invalid/token", LINK),
        ("pagerduty://routing@key", LINK),
        ("opsgenie://key", LINK),
        ("json://hook.invalid/?emojis=yes", LINK),
    ],
)
def test_text_stays_plain_and_the_link_stays_whole(post, url, link):
    message = Message(HOSTILE[:100], [Line(HOSTILE), Line(LINK, is_link=True)], "failure", "key")
    (body,) = post(url, message)
    text = json.dumps(body, ensure_ascii=False)
    assert [each for each in (*MARKUP, "\N{FIRE}") if each in text.replace("<b>‹", "")] == []  # noqa: RUF001
    assert "mention" not in text
    assert link in text
    assert "x3c" in text  # The escape was not interpreted.


def test_ordinary_text_is_unchanged():
    text = "KeyError: 'spec' in my_app/web-1 (spec.containers[0]) for system:serviceaccount:a:b"
    assert plain(text, 500) == text


def test_text_is_one_line_with_no_hidden_controls():
    assert plain("a\r\nBcc: b\u2028c\x1b\u202ed\0", 500) == "a Bcc: b cd"
    encoded_line_break = plain("=?utf-8?q?a=0D=0ABcc:_b?=", 500)
    assert decode_header(encoded_line_break) == [(encoded_line_break, None)]


@pytest.mark.parametrize(
    ("url", "key", "action", "closing"),
    [
        ("pagerduty://routing@key", "dedup_key", "event_action", "resolve"),
        ("pagerduty://routing@key?action=trigger&dedup=x", "dedup_key", "event_action", "resolve"),
        ("splunk://routing@key", "entity_id", "message_type", "RECOVERY"),
        ("ilert://key", "alertKey", "eventType", "RESOLVE"),
        ("incidentio://source/token", "deduplication_key", "status", "resolved"),
        ("squadcast://key", "event_id", "status", "resolve"),
        ("firehydrant://token", "idempotency_key", "status", "CLOSED"),
    ],
)
def test_an_end_closes_the_incident_that_the_opening_raised(post, url, key, action, closing):
    assert apprise_process.describe(url)["kind"] == "pager"
    (opening,) = post(url, Message("Error", [Line("a")], "failure", "pilothouse-1"))
    (end,) = post(url, Message("Resolved", [Line("b")], "success", "pilothouse-1"))
    assert opening[key] == end[key] == "pilothouse-1"
    assert opening[action] != end[action] == closing


@pytest.mark.parametrize("url", ["opsgenie://key", "jira://key"])
def test_apprise_cannot_close_these_services_alerts(post, url):
    assert apprise_process.describe(url)["kind"] == "open-only"
    assert post(url, Message("Error", [Line("a")], "failure", "one"))[0]["alias"] == "one"
    assert post(url, Message("Resolved", [Line("b")], "success", "one")) == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2", "has no scheme"),
        ("hunter2://host.invalid", "has a scheme that Apprise does not know"),
        ("https://host.invalid/hunter2", "use json:// or jsons://"),
        ("slack://hunter2", "is not a valid Slack URL"),
        ("json://host.invalid:99999/hunter2", "has a port outside"),
        ("json://a.invalid/hunter2,json://b.invalid", "Separate them with spaces"),
    ],
)
def test_a_bad_url_is_explained_without_being_quoted(url, cause):
    with pytest.raises(apprise_process.BadUrl, match=cause) as refusal:
        apprise_process.describe(url)
    assert "hunter2" not in str(refusal.value)
