"""Checks that the verdict, the counts and the lists all say the same."""

import re
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from tests.support.pages import Html


def assert_one_story(get):
    """Compare every view of the problems, and return the open findings.

    `get` takes a path, and returns a response for a signed-in user.
    """
    status = get("/api/v1/status/").json()
    findings = get("/api/v1/findings/?resolved=false&page_size=1000").json()["results"]
    unacknowledged = {each["id"]: each for each in findings if not each["acknowledged"]}
    problems = [each["finding"] for each in status["problems"]]
    assert sorted(problems) == sorted(unacknowledged)

    confirmed = [each for each in unacknowledged.values() if not each["stale"]]
    severities = {each["severity"] for each in confirmed}
    worst = next((each for each in ("error", "warning") if each in severities), "info")
    assert status["state"] in ([worst] if problems else ["ok", "waiting"])
    if problems:
        assert status["sentence"].startswith(unacknowledged[problems[0]]["title"])

    gauge = Counter()
    for sample in samples(get, "pilothouse_findings"):
        gauge[sample.labels["code"], sample.labels["severity"]] += sample.value
    assert gauge == Counter((each["code"], each["severity"]) for each in confirmed)

    overview, listing = get("/"), get("/findings/")
    assert _listed(overview, "problems") == _listed(listing, "open") == problems
    assert len(_listed(listing, "acknowledged")) == len(findings) - len(problems)
    tab = re.search(r"Overview Findings ?(\d*) ", Html(overview).text)[1]
    assert int(tab or 0) == len(problems)
    return findings


def samples(get, name):
    families = text_string_to_metric_families(get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def _listed(page, section):
    ids = (attributes.get("id", "") for _, attributes in Html(page, section).elements)
    return [int(each.removeprefix("finding-")) for each in ids if each.startswith("finding-")]
