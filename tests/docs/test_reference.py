"""The docs lead somewhere, and leave out nothing that is public."""

import dataclasses
import inspect
import re
from urllib.parse import unquote

import pytest

import pilothouse
import pilothouse.testing
from controllers_app.finding_codes import CODES
from pilothouse import AdmissionRequest, BlockingClient, Client, FieldError, Manager
from pilothouse.deployment.alerts import Scope, rule_groups
from pilothouse.reports.records import Outcome
from pilothouse.testing import Admission, Cluster
from tests.support.docs import HEADING, PAGES, ROOT, name_of, prose


def quoted(*pages):
    """All that the pages' prose sets as code."""
    text = "".join(prose(page.read_text()) for page in pages)
    return " ".join(re.findall(r"`([^`]+)`", text))


def unmentioned(names, *pages):
    assert names
    return sorted(set(names) - set(re.findall(r"\w[\w-]*", quoted(*pages))))


def anchors(page):
    headings = HEADING.findall(prose(page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def doc(name):
    return ROOT / "docs" / name


def public(cls):
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    return [name for name in (*vars(cls), *fields) if not name.startswith("_")]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", prose(page.read_text())):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("package", [pilothouse, pilothouse.testing], ids=lambda p: p.__name__)
def test_every_exported_name_is_documented(package):
    assert unmentioned(package.__all__, *ROOT.glob("docs/*.md")) == []


@pytest.mark.parametrize(
    ("cls", "pages"),
    [
        (Manager, ["controllers.md", "webhooks.md", "manifests.md", "caches.md", "versions.md"]),
        (Client, ["client.md"]),
        (BlockingClient, ["client.md"]),
        (AdmissionRequest, ["webhooks.md"]),
        (Cluster, ["testing.md"]),
        (Admission, ["testing.md"]),
    ],
)
def test_every_method_and_field_is_documented_with_its_options(cls, pages):
    names = public(cls)
    methods = [each for name in names if inspect.isroutine(each := getattr(cls, name, None))]
    options = [
        parameter.name
        for method in methods
        for parameter in inspect.signature(method).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]
    assert unmentioned(names + options, *map(doc, pages)) == []


def test_every_field_error_is_documented():
    makers = [name for name in public(FieldError) if callable(getattr(FieldError, name, None))]
    assert unmentioned(makers, doc("webhooks.md")) == []


def test_every_outcome_is_documented():
    assert unmentioned(Outcome.__args__, doc("controllers.md")) == []


def test_every_conflict_code_is_documented():
    source = "".join(path.read_text() for path in ROOT.glob("pilothouse/registry/*.py"))
    assert (
        unmentioned(re.findall(r'(?:"code": |duplicate\()"([\w-]+)"', source), doc("conflicts.md"))
        == []
    )


def test_the_metrics_documented_are_those_served():
    name = (
        r"(?:controller_runtime|workqueue|certwatcher|leader_election|rest_client|pilothouse)_\w+"
    )
    served = re.findall(
        f'"({name})"', "".join(path.read_text() for path in ROOT.glob("pilothouse/*/metrics.py"))
    )
    assert set(re.findall(name, quoted(doc("manager.md")))) == set(served)


def test_every_example_is_listed():
    listed = re.findall(r"\]\((\w+)/README.md\)", (ROOT / "examples/README.md").read_text())
    assert sorted(listed) == sorted(each.parent.name for each in ROOT.glob("examples/*/README.md"))


def test_the_runbook_has_a_section_for_every_alert_and_finding():
    (group,) = rule_groups(Scope())["groups"]
    alerts = {rule["alert"].lower() for rule in group["rules"]}
    sections = re.findall(r"^### (.+)", doc("runbook.md").read_text(), re.MULTILINE)
    assert {each.lower() for each in sections} == alerts | CODES.keys()


def test_every_finding_has_its_rule():
    assert set(unmentioned(CODES, doc("findings.md"))) <= anchors(doc("findings.md"))
