import subprocess
import sys

import pytest

from pilothouse.ansible import AnsibleOptions
from pilothouse.cli.loader import default_name, load_manager
from tests.support.ansible import entry

SUFFIX = "PROBE_ANSIBLE-TESTS_EXAMPLE_COM"


def describe(project, text, **options):
    return project.load(text, ansible=AnsibleOptions(**options)).registry.describe()


def test_an_entry_is_a_controller_that_points_at_its_line(project):
    registry = describe(project, "---\n" + entry() + entry().replace("Probe", "Other"))

    assert [(c["name"], c["source"], c["timeout"]) for c in registry["controllers"]] == [
        ("probe-v1-controller", f"{project.watches}:2", None),
        ("other-v1-controller", f"{project.watches}:6", None),
    ]
    assert registry["conflicts"] == []


def test_the_operator_is_named_for_the_files_folder(project):
    project.watches = project.write("memcached_operator/watches.yaml", "")
    assert default_name([str(project.watches)]) == "memcached-operator"


def test_a_repeated_kind_is_a_conflict_and_the_first_entry_runs(project):
    registry = describe(project, entry("reconcilePeriod: 1s") + entry() + entry())

    (conflict,) = registry["conflicts"]
    assert (conflict["code"], conflict["severity"]) == ("duplicate-watch", "error")
    assert [(c["file"], c["line"], c["serving"]) for c in conflict["claimants"]] == [
        (str(project.watches), 1, True),
        (str(project.watches), 6, False),
        (str(project.watches), 10, False),
    ]
    assert "at lines 1, 6 and 10" in conflict["message"]
    first, *refused = registry["controllers"]
    assert (first["state"], first["period"]) == ("offline", 1)
    assert [c["state"] for c in refused] == ["refused", "refused"]
    assert refused[0]["detail"].endswith(f"the entry at {project.watches}:1")


def test_one_file_given_twice_runs_once(project):
    path = str(project.write("watches.yaml", entry()))
    conflicts = load_manager([path, path], name="test").registry.conflicts()
    assert [conflict["code"] for conflict in conflicts] == ["duplicate-controller"]


def test_names_that_would_collide_get_their_group(project):
    long = ".".join(["subdomain"] * 6)
    groups = "a.example.com", "''", f"{long}.com", f"{long}.org"
    text = "".join(entry().replace("ansible-tests.example.com", group) for group in groups)
    registry = describe(project, text)

    names = [controller["name"] for controller in registry["controllers"]]
    assert names[:2] == ["probe-a.example.com-v1-controller", "probe-v1-controller"]
    assert max(map(len, names)) == 63
    assert registry["conflicts"] == []


def test_two_versions_of_a_kind_both_run_with_a_warning(project):
    registry = describe(project, entry() + entry().replace("v1", "v2"))
    assert [conflict["code"] for conflict in registry["conflicts"]] == ["version-overlap"]


@pytest.mark.parametrize(
    ("written", "options", "period"),
    [
        ("", {}, 36000),
        ("0s", {"reconcile_period": 60}, 60),
        ("5s", {"reconcile_period": 60}, 5),
        ("", {"reconcile_period": 0}, None),
        ("-1s", {}, None),
    ],
)
def test_the_period_is_the_entrys_or_else_the_options(project, written, options, period):
    registry = describe(project, entry(f"reconcilePeriod: {written}"), **options)
    assert registry["controllers"][0]["period"] == period


@pytest.mark.parametrize(
    ("variables", "workers"),
    [
        ({}, 7),
        ({"WORKER": "3"}, 3),
        ({"WORKER": "3", "MAX_CONCURRENT_RECONCILES": "5"}, 5),
        ({"WORKER": "3", "MAX_CONCURRENT_RECONCILES": "many"}, 7),
        ({"MAX_CONCURRENT_RECONCILES": "0"}, 7),
    ],
)
def test_a_kinds_own_variable_sets_its_workers(project, monkeypatch, variables, workers):
    for prefix, value in variables.items():
        monkeypatch.setenv(f"{prefix}_{SUFFIX}", value)
    registry = describe(project, entry(), max_concurrent_reconciles=7)
    assert registry["controllers"][0]["workers"] == workers


@pytest.mark.parametrize(("value", "verbosity"), [("0", 0), ("7", 7), ("8", 3)])
def test_a_kinds_own_variable_sets_its_verbosity(project, monkeypatch, value, verbosity):
    monkeypatch.setenv(f"ANSIBLE_VERBOSITY_{SUFFIX}", value)
    manager = project.load(entry(), ansible=AnsibleOptions(verbosity=3))
    assert manager.registry.controllers[0].reconcile.verbosity == verbosity


@pytest.mark.parametrize("watched", [True, False])
def test_an_annotation_edit_starts_a_run_only_if_asked_for(project, watched):
    (controller,) = project.load(entry(f"watchAnnotationsChanges: {watched}")).registry.controllers
    old = {"metadata": {"generation": 1}}

    assert controller.when(old, {"metadata": {"generation": 2}})
    assert not controller.when(old, old | {"status": {"ready": True}})
    annotated = {"metadata": {"generation": 1, "annotations": {"a": "b"}}}
    assert controller.when(old, annotated) == watched


@pytest.mark.parametrize(("version", "count"), [("2.18.19", 0), ("2.19.0rc1", 1), ("3.0.0", 1)])
def test_a_newer_ansible_than_the_operator_sdks_gets_one_warning(
    project, monkeypatch, caplog, version, count
):
    monkeypatch.setattr("pilothouse.ansible.installed.version", lambda _: version)
    project.load(entry() + entry().replace("Probe", "Other"))

    assert caplog.text.count(f"ansible-core {version} is installed") == count
    assert caplog.text.count("pip install 'ansible-core>=2.18,<2.19'") == count


@pytest.mark.integration
def test_other_operators_load_none_of_it():
    code = "import sys, pilothouse.cli.loader; print(*(m for m in sys.modules if 'ansible' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(loaded) == ["pilothouse.ansible", "pilothouse.ansible.options"]
