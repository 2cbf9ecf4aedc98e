import gc
import os

import pytest

from dashboard import garbage


def pytest_collection_finish():
    """Collect garbage as `run` does.

    A full collection of all that the tests import stops every thread for up to half a second,
    which is longer than some of the timeouts that they set for their managers.
    """
    garbage.collect_less_often()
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
