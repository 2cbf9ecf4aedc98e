"""For tests of pages: a database with something on every page, and a reader of HTML."""

import time
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urlencode

from django.utils import timezone

from controllers_app import actions
from controllers_app.acknowledging import acknowledge
from controllers_app.models import Deploy, Finding, Reconcile
from dashboard.checks.running import run_checks
from tests.support import factories as make

HTMX = {"HX-Request": "true"}
_VOID = {"input", "img", "link", "meta", "br", "hr"}


class _ElementEnded(Exception):
    pass


class Html(HTMLParser):
    """A response's `elements`, as (tag, attributes), and its `text`: all, or that within an id."""

    def __init__(self, response, within=None):
        super().__init__()
        self.elements, self._words = [], []
        self._within, self._depth = within, 0 if within else 1
        html = response.content.decode()
        if within:  # Parsing is slow, so start at the element.
            start = html.find(f'id="{within}"')
            html = html[html.rfind("<", 0, start) :] if start > 0 else ""
        with suppress(_ElementEnded):
            self.feed(html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        if self._depth or dict(attrs).get("id") == self._within:
            self.elements.append((tag, dict(attrs)))
            self._depth += tag not in _VOID

    def handle_endtag(self, tag):
        if self._depth and tag not in _VOID:
            self._depth -= 1
            if self._within and not self._depth:
                raise _ElementEnded

    def handle_data(self, data):
        if self._depth:
            self._words.append(data)

    def all(self, tag, **wanted):
        return [
            attributes
            for found, attributes in self.elements
            if found == tag and wanted.items() <= attributes.items()
        ]


def text(client, url, within="content", **query):
    response = client.get(url, query or None)
    assert response.status_code == 200
    return Html(response, within).text


def object_url(name="one", **changes):
    return "/object/?" + urlencode(make.OBJECT | {"name": name} | changes)


def freeze_time(monkeypatch):
    """Stop Django's clock, or a manager would count as silent by the end of a slow test."""
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)


def busy_operator(operator="shop", *, rows=1, words="plain", **options):
    """`rows` of everything that pages list, with `words` wherever a user's text can be."""
    now = time.time()
    names = ["widget", *(f"widget-{number}" for number in range(1, rows))]
    keys = [{"namespace": "default", "name": f"{name} {words}"} for name in names]
    failure = {"outcome": "error", "error": words, "failures": 2, "since": now, "next_at": now + 5}
    wait = {"next_at": now + 5, "reason": "retry", "source": None, "attempt": 2, "paused": False}
    claimant = make.claimant(words, file=words, code=words, called_from=make.claimant(code=words))
    runnable = {"source": words, "leader_only": True, "state": "restarting", "restarts": 1}
    reporter = make.Reporter(
        operator,
        cluster={"server": words, "reachable": True, "detail": words},
        certificate={"not_after": now + 3600, "error": words},
        controllers=[
            make.controller(
                name,
                source=words,
                handler=words,
                running=[key | {"started_at": now} for key in keys],
                waiting=[key | wait for key in keys],
                failing=[key | failure for key in keys],
                failing_count=rows,
                held_deletions=[key | {"finalizers": [words]} for key in keys],
            )
            for name in names
        ],
        watches=[make.watch(state="failing", detail=words, controllers=names)],
        webhooks=[
            make.webhook(f"/{name}", handlers=[make.handler(words, source=words)]) for name in names
        ],
        conflicts=[
            make.conflict(subject=name + words, claimants=[claimant], message=words, fix=words)
            for name in names
        ],
        runnables=[runnable | {"name": words, "detail": words}],
        gates={words: True},
        revision="first",
        leading_since=now - 100,
        judged=[*map(make.judged, names), make.judged("", kind=words)],
        event_watch={"state": "forbidden", "detail": words, "rule": words},
        **options,
    )
    for number in range(rows):
        reporter.report(
            revision=words, leading_since=now - 50 + number, gates={f"{words}{number}": True}
        )
        child = make.write(verb="apply", kind=words, name=words, paths=[words])
        of_start = {"origin": "start", "leading_since": now - 50 + number}
        reporter.store(make.reconcile(**keys[number], **of_start, triggers=[], writes=[child]))
    details = {
        "outcome": "error",
        "error": words,
        "traceback": words,
        "logs": [make.log_line(words, logger=words)],
        "tasks": [{"name": words, "result": "failed", "duration_ms": 1, "message": words}],
        "tasks_omitted": 0,
        "triggers": [make.trigger(name=words, paths=[words], writer=words)],
        "writes": [make.write(name=words, paths=[words], warnings=[words])],
    }
    refusal = {"allowed": False, "code": 403, "message": words, "user": words, "warnings": [words]}
    child = make.OBJECT | {"name": words}
    reasons = [make.reason(message=words, object=child, chain=[child], paths=[words], run_at=now)]
    for name, key in zip(names, keys, strict=True):
        for subject in (key, {"name": "one"}):
            reporter.store(
                make.reconcile(controller=name, **subject, **details),
                make.admission(path=f"/{name}", **subject, **refusal),
                make.change(**subject, paths=[words], writer=words, owner=make.OBJECT | key),
                make.health("degraded", controller=name, **subject, reasons=reasons),
                make.health("degraded", controller="", kind=words, **subject, reasons=reasons),
            )
        actions.pause(reporter.controller(name), by=words, reason=words)
        actions.pause(reporter.controller(), by=words, reason=words, namespace=name)
    reporter.acknowledge()
    moment = timezone.now()
    reporter.heartbeat(records_dropped=3, first_dropped_at=moment, last_dropped_at=moment)
    said = {
        "objects": [("default", "one"), *((key["namespace"], key["name"]) for key in keys)],
        "pauses": list(reporter.controller().pauses.values_list("pk", flat=True)),
        "controllers": names,
        "paths": [words],
        "writers": [words],
        "related": [make.OBJECT | {"name": words}],
        **dict.fromkeys(("message", "fix", "snippet", "webhook"), words),
    }
    codes = ("field-fight", "webhook-drift", "slow-reconcile")
    found = [make.finding(code, key=code + name, **said) for code in codes for name in names]
    flags = [{"code": "missing-service", "message": words}]
    entry = {"configuration": words, "endpoint": words, "rules": [words], "flags": flags}
    entries = (make.cluster_webhook(name + words, **entry) for name in names)
    reporter.report(findings=found, cluster_webhooks=make.cluster_webhooks(*entries))
    reporter.report(findings=found[: 2 * rows])
    acknowledge(
        Finding.objects.open().filter(operator__name=operator).first(), by=words, reason=words
    )
    run_checks()
    return reporter


def page_urls(reporter):
    """Every page that refreshes itself. The guard tests visit these, so list a new page here."""
    controller = reporter.controller()
    run = Reconcile.objects.filter(controller=controller, name="one").first()
    findings = Finding.objects.filter(controllers=controller)
    one_of_each = filter(None, (findings.open().first(), findings.resolved().first()))
    return [
        "/",
        "/findings/",
        *(f"/findings/{finding.pk}/" for finding in one_of_each),
        "/controllers/",
        f"/controllers/{controller.pk}/",
        "/webhooks/",
        "/conflicts/",
        "/history/",
        "/history/admissions/",
        "/history/changes/",
        f"/history/{run.pk}/",
        object_url(),
        "/objects/",
        "/deploys/",
        *(
            f"/deploys/{each.pk}/"
            for each in Deploy.objects.filter(operator=controller.operator)[:1]
        ),
        "/audit/",
        "/tokens/",
    ]
