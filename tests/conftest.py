import gc
import os
import signal
from datetime import timedelta

import pytest

from tests.support.masking import forget_secrets

LEVELS = {"unit", "integration", "product"}
PRODUCT_FOLDERS = {"browser", "drills", "e2e", "packaging", "upgrade"}
PROCESS_FIXTURES = {"control_plane", "redis"}


def pytest_configure():
    """Restore SIGINT. A background job ignores it, and the tests' processes would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Give each test that names no level the one that its folder or its fixtures show."""
    for item in items:
        # A package, or else a file, stays on one worker, so that its tests share their fixtures.
        group = item.getparent(pytest.Package) or item.getparent(pytest.Module)
        item.add_marker(pytest.mark.xdist_group(group.nodeid))
        if LEVELS.isdisjoint(mark.name for mark in item.iter_markers()):
            if item.path.parent.name in PRODUCT_FOLDERS:
                item.add_marker("product")
            elif PROCESS_FIXTURES & {*item.fixturenames} or item.get_closest_marker("postgres"):
                item.add_marker("integration")
            else:
                item.add_marker("unit")


@pytest.fixture(autouse=True)
def _no_process_in_a_unit_test(request, monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("A unit test may start no process. Mark it `integration`.")

    if request.node.get_closest_marker("unit"):
        monkeypatch.setattr("subprocess.Popen._execute_child", refuse)


@pytest.fixture(autouse=True)
def _no_masks_from_earlier_tests():
    forget_secrets()


@pytest.fixture
def no_checks_on_reads(settings):
    """In tests every read runs the dashboard's checks. That is slow, and adds to query counts."""
    settings.CHECKS_OVERDUE_AFTER = timedelta(hours=1)


def pytest_collection_finish():
    """Collect garbage as `run` does.

    A full collection of all that the tests import stops every thread for up to half a second,
    which is longer than some of the timeouts that they set for their managers.
    """
    gc.set_threshold(20_000)
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped_in_ci((yield))


def _fail_if_skipped_in_ci(report):
    """CI installs everything, so a skip there is a test that quietly stopped running."""
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report
