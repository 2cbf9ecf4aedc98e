"""Metrics pages, good and bad, from a server on loopback."""

import argparse
import asyncio
import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pilothouse.cli import observing
from pilothouse.inputs.errors import StartupError
from pilothouse.observe.page import MAX_BYTES
from pilothouse.observe.scraper import Scraper
from pilothouse.observe.targets import ScrapeTarget


def page(success, errors, started=1000):
    """With the names and labels of controller-runtime's source."""
    count = success + errors
    return f"""# TYPE controller_runtime_reconcile_total counter
controller_runtime_reconcile_total{{controller="site",result="error"}} {errors}
controller_runtime_reconcile_total{{controller="site",result="requeue_after"}} 0
controller_runtime_reconcile_total{{controller="site",result="success"}} {success}
controller_runtime_reconcile_errors_total{{controller="site"}} {errors}
controller_runtime_reconcile_time_seconds_bucket{{controller="site",le="0.005"}} 0
controller_runtime_reconcile_time_seconds_bucket{{controller="site",le="0.25"}} {count}
controller_runtime_reconcile_time_seconds_bucket{{controller="site",le="+Inf"}} {count}
controller_runtime_reconcile_time_seconds_sum{{controller="site"}} {count / 5}
controller_runtime_reconcile_time_seconds_count{{controller="site"}} {count}
controller_runtime_max_concurrent_reconciles{{controller="site"}} 4
controller_runtime_active_workers{{controller="site"}} 1
workqueue_depth{{controller="site",name="site",priority="0"}} 2
workqueue_depth{{controller="site",name="site",priority="-100"}} 5
workqueue_work_duration_seconds_count{{controller="site",name="site"}} {count}
workqueue_longest_running_processor_seconds{{controller="site",name="site"}} NaN
controller_runtime_webhook_requests_total{{code="200",webhook="/validate-site"}} 9
controller_runtime_webhook_requests_total{{code="500",webhook="/validate-site"}} 1
process_start_time_seconds {started}
""".encode()


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/metrics"
        self.answer, self.tokens, self.done = (200, {}, b""), [], threading.Event()

    def handle_error(self, request, address):
        """The scraper hangs up on a page that is too large."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        status, headers, body = self.server.answer
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body or b"")
        if body is None:
            self.server.done.wait(30)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield site
        site.done.set()
        site.shutdown()


def read(scraper, site, body, status=200, **headers):
    site.answer = status, {name.replace("_", "-"): value for name, value in headers.items()}, body
    asyncio.run(scraper.scrape())
    return scraper.status


def scraper_of(site, **options):
    return Scraper(ScrapeTarget("shop", f"{site.url}?key=s3cret", **options), lambda: True, None)


def test_figures_come_from_the_difference_between_readings(site):
    scraper = scraper_of(site)
    (first,) = read(scraper, site, page(100, 10))["controllers"]
    assert (first["total"], first["recent"], first["mean_ms"]) == (110, None, None)
    status = read(scraper, site, page(106, 14))
    assert status["controllers"][0] | {"window": 0} == {
        "name": "site",
        "total": 120,
        "errors": 14,
        "requeues": 0,
        "window": 0,
        "recent": 10,
        "recent_errors": 4,
        "mean_ms": 200,
        "p95_at_most_ms": 250,
        "queue_depth": 7,
        "active": 1,
        "workers": 4,
        "longest_running": None,
    }
    assert [(w["name"], w["total"], w["errors"]) for w in status["webhooks"]] == [
        ("/validate-site", 10, 1)
    ]


@pytest.mark.parametrize(
    ("after", "total"), [(page(3, 0), 113), (page(200, 10, started=2000), 320)]
)
def test_a_restart_is_counted_and_no_total_goes_back(site, after, total):
    scraper = scraper_of(site)
    read(scraper, site, page(100, 10))
    assert read(scraper, site, b"", 503)["state"] == "offline"
    status = read(scraper, site, after)
    assert (status["restarts"], status["controllers"][0]["total"]) == (1, total)


def test_recent_figures_cover_only_the_last_five_minutes(site):
    times = iter([0, 100, 350])
    scraper = Scraper(ScrapeTarget("shop", site.url), lambda: True, None, lambda: next(times))
    *_, last = (read(scraper, site, page(total, 0))["controllers"][0] for total in (10, 30, 70))
    assert (last["total"], last["recent"], last["window"]) == (70, 40, 250)


MANY = b"".join(b'workqueue_depth{name="q%d"} 0\n' % n for n in range(201))
BAD = {
    "html": ((b"<html>s3cret</html>",), {}, "not in Prometheus' text format"),
    "binary": ((bytes(range(256)),), {}, "not in Prometheus' text format"),
    "cut": ((b'workqueue_depth{name="s3cret',), {}, "One of its lines"),
    "others": ((b"go_goroutines 7\n",), {}, "none of controller-runtime's"),
    "many": ((MANY,), {}, "limit of 200 controllers"),
    "announced": ((b"",), {"Content_Length": str(MAX_BYTES + 1)}, "limit of 16 MiB"),
    "packed": (
        (gzip.compress(b"#" * 2 * MAX_BYTES, 1),),
        {"Content_Encoding": "gzip"},
        "limit of 16 MiB",
    ),
    "locked": ((b"", 401), {}, "--scrape-token-file"),
}


@pytest.mark.parametrize(("arguments", "headers", "reason"), BAD.values(), ids=BAD)
def test_a_bad_page_is_offline_with_the_reason_and_none_of_its_text(
    site, arguments, headers, reason
):
    status = read(scraper_of(site), site, *arguments, **headers)
    assert (status["state"], status["controllers"]) == ("offline", [])
    assert reason in status["detail"]
    assert "s3cret" not in str(status)


def test_a_page_that_never_ends_is_given_up_on(site):
    assert "limit of 0.2 s" in read(scraper_of(site, timeout=0.2), site, None)["detail"]


def test_a_redirect_is_not_followed(site, tmp_path):
    (token := tmp_path / "token").write_text("\ufeffabc\r\n")
    status = read(scraper_of(site, token_file=token), site, b"", 302, Location=f"{site.url}/other")
    assert "redirect (302)" in status["detail"]
    assert site.tokens == ["Bearer abc"]


@pytest.mark.parametrize(
    ("url", "is_private"),
    [("https://a.example", True), ("http://[::1]:1", True), ("http://a.example", False)],
)
def test_a_token_goes_only_where_the_network_cannot_read_it(url, is_private):
    assert ScrapeTarget("shop", url).is_private is is_private


def targets(*arguments):
    observing.add_arguments(parser := argparse.ArgumentParser())
    options = parser.parse_args(arguments)
    # `manifests` passes the options on to `run`.
    assert parser.parse_args(observing.as_arguments(options)) == options
    return observing.targets(options, "operator")


def test_a_token_and_a_ca_go_only_to_the_target_that_they_are_for(site, tmp_path):
    (token := tmp_path / "to=ken").write_text("abc")
    both = f"--scrape=shop={site.url}", f"--scrape=blog={site.url}"
    shop, blog = targets(*both, f"--scrape-token-file=shop={token}")
    for target in (shop, blog):
        read(Scraper(target, lambda: True, None), site, page(1, 0))
    assert site.tokens == ["Bearer abc", None]
    assert [each.ca_file for each in targets(*both, f"--scrape-ca=blog={token}")] == [None, token]
    assert targets(both[0], f"--scrape-token-file={token}") == [shop]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--scrape-token-file=/token"], "--scrape-token-file NAME=/token"),
        (["--scrape-ca=ca.pem"], "--scrape-ca NAME=ca.pem"),
        (["--scrape-token-file=shpo=/token"], "names shpo, but no --scrape"),
        (["--scrape-ca=shop=a", "--scrape-ca=shop=b"], "twice for shop"),
        (["--scrape-kubebuilder=shpo"], "names shpo, but no --scrape"),
        (["--scrape-kubebuilder=blog"], "needs an https URL"),
        (["--scrape-kubebuilder=shop", "--scrape-token-file=shop=/token"], "gets its own token"),
    ],
)
def test_a_credential_without_one_clear_target_is_refused(options, cause):
    with pytest.raises(StartupError, match=cause):
        targets("--scrape=shop=https://shop/metrics", "--scrape=blog=http://blog/metrics", *options)
