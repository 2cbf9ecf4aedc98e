"""The commands, given something to observe or scrape."""

import pytest
import yaml

from tests.support.command import run_to_end


def test_an_observer_gets_a_role_that_can_only_read(tmp_path):
    options = (
        "--observe=deploy",
        "--observe=sites.example.com",
        "--scrape=shop=https://shop/metrics",
    )
    command = run_to_end(
        tmp_path, "manifests", *options, "--scrape-token-file=/token", "--image=a:1"
    )
    objects = list(yaml.safe_load_all(command.stdout))
    rules = [rule for each in objects for rule in each.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert [(rule.get("resources"), rule.get("resourceNames")) for rule in rules] == [
        (["pods"], None),  # in its own namespace, to read its image
        (["events"], None),
        (["namespaces"], ["kube-system"]),
        (["pods"], None),
        (["daemonsets"], None),
        (["deployments"], None),
        (["replicasets"], None),
        (["statefulsets"], None),
        (["jobs"], None),
        (["sites"], None),
    ]
    assert "--observe=sites.example.com" in command.stdout
    assert "--leader-elect" not in command.stdout


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--observe=apps/Deployment", "such as apps/v1/Deployment"),
        ("--scrape=https://a/metrics?key=s3cret", "give NAME=URL"),
        ("--scrape=a=https://me:s3cret@a/metrics", "use --scrape-token-file"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause_and_no_secret(tmp_path, option, cause):
    command = run_to_end(tmp_path, "run", option)
    assert (command.status, cause in command.stderr, "s3cret" in command.output) == (2, True, False)
