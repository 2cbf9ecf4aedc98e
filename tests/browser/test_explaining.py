"""From the box to an answer, and from a deploy's mark to before and after."""

import re

from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support.browser import follow
from tests.support.command import Server
from tests.support.widgets import widget

OPERATOR = """
from pilothouse import Kind, TerminalError

async def reconcile(request, client):
    {body}

def setup(manager):
    kind = Kind("v1", "ConfigMap")
    manager.add_controller("widget", reconcile, kind=kind, workers={workers})
"""


def find(page, typed):
    page.keyboard.press("/")
    page.keyboard.type(typed)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_box_leads_from_any_page_to_the_answer_and_on_to_a_child(page, server):
    server.apply(widget("asked"))
    eventually(lambda: server.results("objects/", name="asked"))
    for start, typed in (
        ("/audit/", "widget/asked"),
        ("/history/", "default/asked"),
        ("/", "asked"),
    ):
        page.goto(start)
        find(page, typed)
        expect(page).to_have_title("Widget default/asked · Pilothouse")
        expect(page.locator("#answers")).to_contain_text("No run is due")

    follow(page.locator("#children").get_by_role("link", name="ConfigMap default/asked"))
    expect(page.locator("#answers")).to_contain_text("It belongs to Widget default/asked")
    expect(page.locator("#timeline")).to_contain_text("data.size")
    find(page, "widgets/askd")
    expect(page.locator("#answers")).to_contain_text(re.compile("not-found.*default/asked", re.S))


def test_a_deploys_mark_leads_to_before_and_after_and_its_finding_is_acknowledged(
    anonymous, server, tmp_path
):
    def run(body, workers):
        (tmp_path / "shop.py").write_text(OPERATOR.format(body=body, workers=workers))
        words = ("run", "shop.py", "--namespace", "deploys")
        return Server(tmp_path, *words, kubeconfig=server.kubeconfig).serving()

    server.kubectl("create", "namespace", "deploys")
    server.kubectl("create", "configmap", "blue", "--namespace", "deploys")
    with run("pass", 1) as old:
        eventually(lambda: old.results("reconciles/"))
    with run("raise TerminalError('broken by the deploy')", 2) as new:
        eventually(lambda: new.results("findings/", code="failing"))
        deploy, first = new.results("deploys/")
        assert deploy["previous_revision"] == first["revision"] != deploy["revision"]
        page = anonymous
        with new.browser() as session:
            page.context.add_cookies(
                [{"name": c.name, "value": c.value, "url": new.url} for c in session.cookies]
            )
        page.goto(new.url)
        follow(page.get_by_label(f"Deploy of shop {deploy['revision']}").first.locator("circle"))
        expect(page.locator("#comparison-all")).to_contain_text(re.compile(r"0% →\s+100%"))
        expect(page.locator("#changes")).to_contain_text("changed widget (workers)")

        follow(page.locator("#findings").get_by_role("link", name="Failing reconciles"))
        page.get_by_role("button", name="Acknowledge").click()
        page.get_by_label("Reason").fill("Rolling back")
        page.keyboard.press("Enter")
        expect(page.locator("#acknowledgement")).to_contain_text("Rolling back")
        page.goto(new.url)
        expect(page.locator("#verdict")).to_contain_text(
            re.compile("1 object is degraded.* 1 open finding is acknowledged")
        )
        page.goto("about:blank")
