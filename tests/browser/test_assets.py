"""The theme's script and the API reference's."""

from playwright.sync_api import expect


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto("/")
    assert is_dark()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert not is_dark()


def test_the_api_reference_works_under_the_content_security_policy(page):
    page.goto("/api/v1/docs/")
    page.locator('[data-path="/api/v1/controllers/"]').click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"widget"')


def test_only_the_unload_listener_of_djangos_admin_is_excused(page, console):
    # Django 6 has no such listener, so one is put into a script of its admin.
    listener = {"body": "addEventListener('unload', () => {})", "content_type": "text/javascript"}
    page.route("**/static/admin/js/filters*.js", lambda route: route.fulfill(**listener))
    with page.expect_console_message(lambda message: "unload" in message.text):
        page.goto("/admin/auth/user/")
    assert console == []

    page.goto("/")
    with page.expect_console_message():
        page.evaluate("addEventListener('unload', () => {})")
    assert "unload" in console.pop()
