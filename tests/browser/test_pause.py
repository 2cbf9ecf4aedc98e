import re

from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support.browser import follow
from tests.support.widgets import configured_size, widget


def test_a_pause_holds_edits_back_until_it_is_resumed(page, server):
    server.apply(widget("held", size=1))
    eventually(lambda: configured_size(server, "held") == 1)
    page.goto("/controllers/")
    page.get_by_role("button", name="Pause").press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("webhooks keep answering")
    dialog.get_by_label("Reason").fill("<b>migration</b>")
    dialog.get_by_label("Namespace").fill("Not One")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("'Not One' is not a namespace")
    expect(dialog.get_by_label("Namespace")).to_be_focused()
    dialog.get_by_label("Namespace").clear()
    page.keyboard.press("Enter")
    expect(dialog).to_be_hidden()
    expect(page.locator("tbody .badge")).to_have_text("paused")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()

    server.apply(widget("held", size=2))
    follow(page.get_by_role("link", name="widget", exact=True))
    expect(page.get_by_role("main")).to_contain_text("“<b>migration</b>”")
    expect(page.locator("#queue li").filter(has_text="default/held")).to_contain_text("on resume")
    assert configured_size(server, "held") == 1

    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("status")).to_have_text(
        "Ended admin's pause of widget for every object."
    )
    expect(page.locator("h1 .badge")).to_have_text("running")
    eventually(lambda: configured_size(server, "held") == 2)
    expect(page.locator("#actions")).to_contain_text("admin resumed")


def test_a_pause_that_cannot_be_sent_says_so_and_keeps_the_reason(page, server, console):
    page.goto("/controllers/")
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").fill("migration")
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("the server did not answer")
    expect(page.get_by_label("Reason")).to_have_value("migration")
    assert server.results("pauses/") == []
    page.close()
    console.clear()  # of the failed requests


def test_the_admin_pauses_and_resumes_in_bulk(page, server):
    def act(action):
        page.goto("/admin/controllers_app/controller/")
        page.locator("#action-toggle").check()
        page.locator("select[name=action]").select_option(action)
        page.locator("button[name=index]").click()

    act("pause")
    page.get_by_label("Reason").fill("upgrade")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("The pause of")).to_be_visible()
    assert [pause["reason"] for pause in server.results("pauses/")] == ["upgrade"]
    act("resume")
    expect(page.get_by_text("Ended 1 pause.")).to_be_visible()


def test_a_double_click_on_resume_ends_one_pause(page, server):
    (controller,) = server.results("controllers/")
    for namespace in ("one", "two"):
        body = {"controller": controller["id"], "reason": "why", "namespace": namespace}
        server.request("POST", "pauses/", json=body)
    page.goto(f"/controllers/{controller['id']}/")
    resume = page.get_by_role("button", name="Resume")
    # The notices grow as the manager answers, which moves their buttons.
    final_text = re.compile("Confirmed: .* covers nothing yet", re.S)
    expect(page.locator("[id^=pause-notice]")).to_have_text([final_text, final_text])
    methods = []
    page.on("request", lambda request: methods.append(request.method))
    page.clock.set_fixed_time(0)  # however long the page takes, no time passes between the clicks
    box = resume.first.bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(resume).to_have_count(1)
    assert resume.bounding_box() == box
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    with page.expect_response(page.url):
        page.evaluate("htmx.trigger('#page', 'refresh')")
    assert methods.count("POST") == 1
    assert len(server.results("pauses/")) == 1
    resume.press("Enter")
    expect(resume).to_have_count(0)


def test_an_action_is_confirmed_even_if_a_refresh_has_removed_its_button(page, server):
    (controller,) = server.results("controllers/")
    server.request("POST", "pauses/", json={"controller": controller["id"], "reason": "why"})
    page.goto(f"/controllers/{controller['id']}/")
    resume = page.get_by_role("button", name="Resume")

    def answer_late(route):
        response = route.fetch()
        expect(resume).to_have_count(0)
        route.fulfill(response=response)

    page.route("**/resume/", answer_late)
    with page.expect_response("**/resume/"):
        resume.click()
    expect(page.get_by_role("status")).to_contain_text("Ended admin's pause of widget")


def test_the_focus_returns_to_a_button_that_was_replaced_behind_the_dialog(page, server):
    (controller,) = server.results("controllers/")
    page.goto("/controllers/")
    page.get_by_role("button", name="Pause").press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    server.request("POST", "pauses/", json={"controller": controller["id"], "reason": "why"})
    expect(page.locator("tbody button")).to_have_text("Resume")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
