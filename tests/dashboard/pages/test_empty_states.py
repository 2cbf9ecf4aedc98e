import pytest

from tests.support import factories as make
from tests.support.pages import object_url, text


@pytest.mark.parametrize(
    "url", ["/", "/findings/", "/controllers/", "/webhooks/", "/conflicts/", "/history/"]
)
def test_before_any_manager_a_page_shows_the_command(viewer, url):
    assert "No manager has started yet" in text(viewer, url)
    assert "pilothouse run my_operator.py" in text(viewer, url)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("/", "pilothouse run my_operator.py"),
        ("/findings/", "No finding is open"),
        ("/controllers/", "manager.add_controller("),
        ("/webhooks/", "manager.add_validator("),
        ("/conflicts/", "pilothouse conflicts my_operator.py"),
        ("/history/", "Create or edit an object"),
        ("/history/admissions/", "Create or edit an object"),
        ("/history/?q=outcome:error", "Nothing matches Take a term out, or clear the search"),
        ("/audit/", "will be listed here"),
        ("/tokens/", "Make one for each script"),
        (object_url(), "Check its name and namespace"),
    ],
)
def test_a_page_with_nothing_to_list_says_what_to_do(viewer, url, advice):
    make.Reporter(controllers=[], watches=[])
    assert advice in text(viewer, url)
