"""The commands that work beside the database."""

import io
import json
import re
import shlex
import time

import pytest
from django.core.management import CommandError, call_command

from controllers_app.models import Pause
from dashboard.accounts.tokens import find_token, redeem_login_link
from tests.support import factories as make

pytestmark = pytest.mark.django_db


def run_with_exit_status(line):
    output, status = io.StringIO(), 0
    try:
        call_command(*shlex.split(line), stdout=output)
    except SystemExit as ending:
        status = ending.code
    return output.getvalue().strip(), status


def run(line):
    return run_with_exit_status(line)[0]


def test_resume_lifts_the_scope_it_is_given_and_lists_the_rest(shop):
    shop.stop()
    assert run("pause widget --reason upgrade --for 1h").endswith("(every object): paused")
    assert "Already paused" in run("pause widget --reason again --for 30m")
    run("pause widget -n prod --reason incident")
    assert "(namespace prod): incident" in run("resume widget")
    assert Pause.objects.active().get().by.endswith("(terminal)")
    run("resume widget --all")
    assert not Pause.objects.active().exists()


def test_an_unconfirmed_pause_stands_but_the_command_fails(shop):
    shop.go_silent()
    with pytest.raises(CommandError, match="the manager on host stopped reporting") as caught:
        run("pause widget --reason upgrade")
    assert caught.value.returncode == 3
    assert Pause.objects.active().exists()


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("pause widgit --reason x", "Did you mean widget?"),
        ("pause widget --reason x", "--operator: shop, other"),
        ("pause widget --operator shop --reason ' '", "reason is required"),
        ("pause widget --reason x --for soon", "not a duration"),
        ("why widgit/one", "Did you mean Widget"),
        ("why widget", "KIND/NAME"),
        ("history controler:widget", "Did you mean controller?"),
        ("history --limit 0", "from 1 to"),
        ("history --changes --admissions", "not allowed with"),
        ("history --changes controller:widget", "controller"),
        ("status --url example.com", "as in https://"),
        ("status --url http://127.0.0.1:1", "needs a token in PILOTHOUSE_TOKEN"),
        ("token nobody", "--create viewer"),
        ("token 'a b' --create viewer", "valid username"),
        ("token operator --create viewer", "other rights"),
        (f"token --revoke {10**30}", "No token has the id"),
    ],
)
def test_a_mistake_is_named(line, says, shop):
    make.Reporter("other")
    make.user("operator")
    with pytest.raises(CommandError) as caught:
        run(line)
    assert says in str(caught.value)


def test_a_token_is_printed_listed_and_revoked():
    secret = run("token prometheus --create viewer --name scraper --for 90d")
    token = find_token(secret)
    assert [group.name for group in token.user.groups.all()] == ["viewer"]
    assert "scraper" in run("token --list")
    run(f"token --revoke {token.pk}")
    assert find_token(secret) is None
    assert "scraper" not in run("token --list")


def test_a_login_link_points_at_the_public_url(settings):
    settings.PUBLIC_URL = "https://pilothouse.example.com"
    link = run("login_link ann --create operator")
    assert link.startswith("https://pilothouse.example.com/")
    assert redeem_login_link(link.split("/")[-2]).username == "ann"


def test_tables_hold_what_the_api_does_and_no_control_character(shop):
    error = "boom \x1b[2J\nagain"
    shop.store(make.reconcile(name="well"), make.reconcile(outcome="error", error=error))
    shop.report(findings=[make.finding(severity="error", message=error)])
    printed = {
        line: run(line)
        for line in ("status", "findings", "history outcome:error", "why widget one")
    }
    assert all("boom \\x1b[2J again" in output for output in printed.values()), printed
    assert "well" not in printed["history outcome:error"]
    assert printed["why widget one"].startswith("The health of Widget default/one is unknown")
    assert "in widget: given-up (from history)" in printed["why widget one"]
    assert printed["status"].splitlines()[-1].split() == [
        "shop",
        "widget",
        "Widget",
        "running",
        "0",
        "0",
    ]

    assert json.loads(run("status --json"))["state"] == "error"
    assert error in [each["message"] for each in json.loads(run("findings --json"))["results"]]
    assert len(json.loads(run("history --json --limit 1"))["results"]) == 1


def test_following_history_misses_no_long_run_and_repeats_none(viewer, shop):
    shop.store(make.reconcile(name="before"))
    mark = viewer.read("reconciles/", stored_after="now")["read_through"]
    shop.store(*(make.reconcile(name=name, started_at=1000) for name in ("long", "other", "long")))
    pages = []
    for _ in range(3):
        page = viewer.read("reconciles/", stored_after=mark, name="long", page_size=1)
        pages.append([row["name"] for row in page["results"]])
        mark = page["read_through"]
    assert pages == [["long"], ["long"], []]


@pytest.mark.parametrize("line", ["status", "status --json"])
def test_status_exits_with_3_unless_the_verdict_is_green(line):
    def exit_status():
        output, status = run_with_exit_status(line)
        assert output
        return status

    assert exit_status() == 3  # No manager has ever started.
    shop = make.Reporter()
    assert exit_status() == 0
    shop.report(findings=[make.finding(severity="warning")])
    assert exit_status() == 3
    shop.report(findings=[])
    assert exit_status() == 0
    shop.go_silent()
    assert exit_status() == 3


def test_status_gives_each_problem_s_id_and_when_it_began(shop):
    shop.report(findings=[make.finding(since=time.time() - 7200)], conflicts=[])
    (finding,) = json.loads(run("findings --json"))["results"]

    head, row = (re.split(r"  +", line) for line in run("status").splitlines()[2:4])
    assert head[:4] == ["ID", "SEVERITY", "OPERATOR", "BEGAN"]
    assert row[:4] == [str(finding["id"]), "warning", "shop", "2 h ago"]


def test_history_prints_changes_with_the_options_of_reconciles(shop):
    ready = {"type": "Ready", "status": "False", "reason": "No\x1b[2JQuota", "message": ""}
    ready["changed_at"] = None
    shop.store(
        make.change(name="old", event="created", paths=[], writer=None, at=1000),
        make.change(name="new", paths_omitted=2, conditions=[ready], at=2000),
    )

    head, old, new = (re.split(r"  +", line) for line in run("history --changes").splitlines())
    assert head == ["TIME (UTC)", "TYPE", "KIND", "OBJECT", "WRITER", "WHAT CHANGED"]
    assert old == ["1970-01-01 00:16:40", "created", "Widget", "default/old", "unknown"]
    assert new[4:] == ["kubectl", "spec.size and 2 more; Ready is False (No\\x1b[2JQuota)"]
    assert "default/old" not in run("history --changes --limit 1")
    (found,) = json.loads(run("history --changes type:created --json"))["results"]
    assert found["name"] == "old"


def test_history_says_which_other_types_of_record_there_are(shop):
    assert run("history") == "Nothing is on record."
    shop.store(make.change(name="seen"), make.admission(name="admitted"))

    assert run("history").splitlines() == [
        "No reconciles are on record.",
        "Some admissions are on record: run `pilothouse history --admissions`.",
        "Some observed changes are on record: run `pilothouse history --changes`.",
    ]
    assert run("history --changes name:admitted").splitlines() == [
        "No observed changes match.",
        "Some admissions match: run `pilothouse history --admissions` with the same search.",
    ]
    assert "create Widget by alice" in run("history --admissions name:admitted")
    assert run("history controller:widget") == "Nothing matches."
