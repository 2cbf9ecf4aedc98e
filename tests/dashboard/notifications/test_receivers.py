"""Real deliveries to a webhook and a mail server, and the commands that read the variables."""

import logging
import sys
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command

from dashboard.notifications import receivers
from dashboard.notifications.messages import Line, Message
from pilothouse.inputs.errors import StartupError
from tests.support.command import closed_port, run_to_end
from tests.support.receivers import SECRET, Webhook, mail_server

pytestmark = pytest.mark.integration


def test_a_finding_reaches_a_webhook_and_a_mailbox_and_no_url_is_kept(
    on_call, monkeypatch, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    with Webhook() as webhook, Webhook(status=500) as broken, mail_server() as mailbox:
        monkeypatch.setenv("PILOTHOUSE_NOTIFY", f" {webhook.url}\n{mailbox.url} {broken.url}\n")
        on_call.start(*receivers.configuration().receivers)
        finding = on_call.open("Trouble\r\nBcc: eve", message="<img src=x> says <!channel>")
        on_call.run(5)
    (body,), (mail,) = webhook.received, mailbox.received
    assert body["title"] == mail["Subject"] == "Error: Trouble Bcc: eve (shop, east)"
    assert (body["type"], mail["Bcc"], mail.get_content_type()) == ("failure", None, "text/plain")
    assert mail.get_content().splitlines() == body["message"].splitlines()
    assert "<" not in body["message"]
    assert body["message"].endswith(f"https://pilothouse.example.com/findings/{finding.pk}/")
    stored = StringIO()
    call_command("dumpdata", "dashboard", stdout=stored)
    for text in (stored.getvalue(), caplog.text):
        assert "It answered HTTP 500 Internal Server Error." in text
    assert SECRET not in "".join([stored.getvalue(), caplog.text, *capfd.readouterr()])


def test_a_delivery_has_a_time_limit_whatever_the_url_says(monkeypatch):
    monkeypatch.setattr(receivers, "TIMEOUT", 2)
    with Webhook() as webhook:
        webhook.answering.clear()
        receiver = receivers.Receiver(f"{webhook.url}?rto=600", 1, "JSON")
        error = receiver.send(Message("Title", [Line("Text")], "info"))
    assert error == "There was no answer within 2 s."


def test_the_test_command_says_which_receivers_failed_and_why(tmp_path):
    with Webhook() as webhook, Webhook() as silent:
        silent.answering.clear()
        down = f"mailto://127.0.0.1:{closed_port()}?from=a@example.com&to={SECRET}@example.com"
        urls = f"{webhook.url} {down} {silent.url}?rto=0.2"
        command = run_to_end(tmp_path, "notify", "--test", env={"PILOTHOUSE_NOTIFY": urls})
    assert command.stdout.splitlines() == [
        "Sent to receiver 1 (JSON).",
        "Could not send to receiver 2 (E-Mail). It refused the connection.",
        "Could not send to receiver 3 (JSON). It did not answer in time.",
    ]
    assert (command.status, command.stderr) == (1, "error: The test failed for 2 of 3 receivers.\n")
    assert webhook.titles == ["Test message from Pilothouse"]
    assert not (tmp_path / "share").exists()


@pytest.mark.parametrize(
    ("urls", "severity", "cause"),
    [
        ("", "", "PILOTHOUSE_NOTIFY is not set"),
        ("", "info", "PILOTHOUSE_NOTIFY_SEVERITY must be error or warning"),
        ("json://a.invalid json://a.invalid", "", "URL 2 is the same as URL 1"),
    ],
)
def test_the_test_command_refuses_bad_variables(monkeypatch, urls, severity, cause):
    monkeypatch.setenv("PILOTHOUSE_NOTIFY", urls)
    monkeypatch.setenv("PILOTHOUSE_NOTIFY_SEVERITY", severity)
    with pytest.raises(StartupError, match=cause):
        call_command("notify", "--test")


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("pilothouse", "run --role web --listen 127.0.0.1:0"),
        ("celery", "-A dashboard.celery worker"),
    ],
)
def test_a_bad_url_is_refused_at_start(tmp_path, program, arguments):
    env = {
        "PILOTHOUSE_NOTIFY": f"json://hook.invalid slack://{SECRET}",
        "PILOTHOUSE_DATA_DIR": tmp_path / "data",
        "PYTHONPATH": Path(receivers.__file__).parents[2],
    }
    executable = Path(sys.executable).with_name(program)
    command = run_to_end(tmp_path, *arguments.split(), env=env, executable=executable)
    assert command.status == 1
    assert "PILOTHOUSE_NOTIFY cannot be used: URL 2 is not a valid Slack URL" in command.stderr
    assert SECRET not in command.output
