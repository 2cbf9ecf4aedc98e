"""Which messages a receiver gets, and when."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.notifications.models import Notice

OPENED = "Error: Trouble (shop, east)"
RESOLVED = "Resolved: Trouble (shop, east)"
CLOSED = "Closed: Trouble (shop, east)"


@pytest.fixture
def announced(on_call, inbox):
    finding = on_call.open(count=3, snippet="Traceback (most recent call last)")
    on_call.run(5)
    assert inbox.titles == [OPENED]
    return finding


def test_one_message_says_that_it_opened_and_one_that_it_ended(on_call, inbox, announced):
    assert inbox.text == (
        "Cause: The registry answers 503.\n"
        f"Operator shop on cluster east. 3 objects. Since {announced.first_seen:%F %T} UTC.\n"
        f"https://pilothouse.example.com/findings/{announced.pk}/"
    )
    on_call.change(announced, count=40, message="Now it answers 502.")
    on_call.run(20)
    on_call.end(announced)
    on_call.run(10)
    assert inbox.titles == [OPENED]
    on_call.run(20)
    assert inbox.titles == [OPENED, RESOLVED]
    assert "40 objects" in inbox.text
    assert [message.tone for message in inbox.received] == ["failure", "success"]
    assert not Notice.objects.exists()


def test_a_restart_repeats_nothing_and_a_new_receiver_hears_only_of_what_is_open(
    on_call, inbox, announced
):
    on_call.end(on_call.open("Old"))
    added = on_call.start(on_call.Inbox(2), inbox)
    on_call.run(30)
    assert inbox.titles == added.titles == [OPENED]
    on_call.end(announced)
    on_call.start(inbox)
    on_call.run(15)
    assert inbox.titles == [OPENED, RESOLVED]


def test_a_finding_that_ends_at_once_sends_nothing(on_call, inbox):
    finding = on_call.open()
    on_call.run(4, step=2)
    on_call.end(finding)
    on_call.run(30)
    assert inbox.attempts == []


def test_a_burst_is_one_message_of_bounded_length(on_call, inbox):
    for number in range(60):
        on_call.open(f"Trouble {number}", message="long " * 1000, count=number)
        if number % 30 == 29:
            on_call.run(2, step=2)
    on_call.run(20)
    assert inbox.titles == ["Error: Trouble 59 (shop, east), and 59 more findings"]
    assert len(inbox.titles[0] + inbox.text) < 2000
    assert inbox.text.endswith("And 55 more:\nhttps://pilothouse.example.com/findings/")


def test_a_trickle_does_not_put_the_message_off(on_call, inbox):
    for number in range(5):
        on_call.open(f"Trouble {number}")
        on_call.run(2, step=2)
    assert len(inbox.received) == 1


def test_a_warning_is_announced_when_it_becomes_an_error_or_if_asked_for(on_call, inbox):
    finding = on_call.open(severity="warning")
    on_call.run(10)
    assert inbox.titles == []
    for severity in ("error", "warning", "error"):
        on_call.change(finding, severity=severity)
        on_call.run(20)
    assert inbox.titles == [OPENED]
    on_call.change(finding, severity="warning")
    other = on_call.start(on_call.Inbox(2), severities=("error", "warning"))
    on_call.run(5)
    assert other.titles == ["Warning: Trouble (shop, east)"]


def test_an_unconfirmed_finding_has_not_ended_and_an_abandoned_one_is_not_resolved(
    on_call, inbox, announced
):
    on_call.change(announced, last_seen=timezone.now() - timedelta(hours=1))
    on_call.run(30)
    assert inbox.titles == [OPENED]
    on_call.end(announced, abandoned=True)
    on_call.run(15)
    assert inbox.titles == [OPENED, CLOSED]
    assert "It was not seen to end" in inbox.text
    assert inbox.received[-1].tone == "info"


def test_a_finding_that_is_deleted_while_open_is_closed(on_call, inbox, announced):
    announced.delete()
    on_call.run(15)
    assert inbox.titles == [OPENED, CLOSED]
    assert inbox.text.endswith("/findings/")


def test_an_acknowledged_finding_is_silent_until_that_expires(on_call, inbox):
    finding, brief = (on_call.open(name) for name in ("Trouble", "Brief"))
    on_call.run(0)
    for each in (finding, brief):
        on_call.change(each, acknowledged_at=on_call.now)
    on_call.run(10)
    on_call.end(brief)
    on_call.run(20)
    assert inbox.titles == []
    on_call.change(finding, acknowledged_until=timezone.now())
    on_call.run(5)
    assert inbox.titles == [OPENED]


def test_an_announced_finding_is_news_after_an_acknowledgement_and_its_end_is_sent(
    on_call, inbox, announced
):
    for acknowledged_at in (on_call.now, None, on_call.now):
        on_call.change(announced, acknowledged_at=acknowledged_at)
        on_call.run(10)
    on_call.end(announced)
    on_call.run(15)
    assert inbox.titles == [OPENED, OPENED, RESOLVED]


def test_flapping_is_no_storm_and_a_return_after_the_end_is_news(on_call, inbox, announced):
    for reopened, seconds_away in enumerate((10, 25, 55), start=1):
        on_call.end(announced)
        on_call.run(seconds_away)
        on_call.change(announced, resolved_at=None, reopened=reopened)
        on_call.run(5)
    assert inbox.titles == [OPENED]
    on_call.end(announced)
    on_call.run(120, step=30)
    on_call.change(announced, resolved_at=None, reopened=4)
    on_call.run(5)
    assert inbox.titles == [OPENED, RESOLVED, OPENED]


@pytest.mark.parametrize(
    ("listen_url", "expected"),
    [("http://10.0.0.1:8000", "http://10.0.0.1:8000{}"), ("", "See {} on the dashboard.")],
)
def test_the_link_without_a_public_url(on_call, inbox, settings, listen_url, expected):
    settings.PUBLIC_URL, settings.LISTEN_URL = "", listen_url
    finding = on_call.open(operator=None)
    on_call.run(5)
    assert inbox.titles == ["Error: Trouble"]
    assert inbox.text.endswith(expected.format(f"/findings/{finding.pk}/"))


def test_a_burst_is_one_incident_which_closes_with_its_last_finding(on_call):
    pager = on_call.start(on_call.Inbox(kind="pager"), opsgenie := on_call.Inbox(2, "open-only"))
    first, second = on_call.open("First"), on_call.open("Second")
    on_call.run(5)
    later = on_call.open("Later", message="long " * 1000)
    on_call.run(5)
    assert len(pager.titles[-1] + pager.text) <= 1024
    on_call.end(first)
    on_call.run(20)
    assert len(pager.received) == 2
    on_call.end(second)
    on_call.end(later, abandoned=True)
    on_call.run(20)
    burst, single, *ends = pager.received
    assert burst.incident != single.incident
    assert len(ends) == 2
    assert {(end.tone, end.incident) for end in ends} == {
        ("success", burst.incident),
        ("success", single.incident),
    }
    assert [message.tone for message in opsgenie.received] == ["failure", "failure"]
    assert not Notice.objects.exists()
