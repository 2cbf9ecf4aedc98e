"""Steps that the tests in Chromium share."""


def follow(target):
    """Click, and wait for the next page's scripts: its controls are there before they work."""
    with target.page.expect_navigation():
        target.click()
