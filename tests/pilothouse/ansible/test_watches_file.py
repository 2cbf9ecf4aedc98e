import re
from dataclasses import replace

import pytest

from pilothouse import Kind
from pilothouse.cli.loader import load_manager
from pilothouse.inputs.durations import parse_go_duration
from pilothouse.inputs.errors import StartupError
from tests.support.ansible import ConfigMap, Probe, entry

CLEAN = entry("reconcilePeriod: 90s", "manageStatus: false", "maxRunnerArtifacts: 3")


def test_defaults_are_the_operator_sdks_but_for_mark_unsafe(project):
    read = project.entry(entry())

    assert read.kind == Probe
    assert (read.vars, read.finalizer, read.blacklist) == ({}, None, frozenset())
    assert read.max_runner_artifacts == 20
    assert all([read.manage_status, read.watch_dependent_resources, read.snake_case_parameters])
    assert not any([read.watch_cluster_scoped_resources, read.watch_annotations_changes])
    assert read.mark_unsafe


def test_every_key_is_read(project, caplog):
    playbook = project.write("leave.yml", "[]")
    read = project.entry(
        entry(
            "vars: {tierName: gold}",
            "reconcilePeriod: 1h30m",
            "manageStatus: false",
            "watchDependentResources: false",
            "watchClusterScopedResources: true",
            "watchAnnotationsChanges: true",
            "snakeCaseParameters: false",
            "markUnsafe: false",
            "maxRunnerArtifacts: 5",
            "blacklist: [{group: '', version: v1, kind: ConfigMap}]",
            "selector:",
            "  matchLabels: {managed: true, tier: 1}",
            "  matchExpressions: [{key: zone, operator: NotIn, values: [a, b]}]",
            "finalizer: {name: example.com/leave, playbook: leave.yml, vars: {state: absent}}",
        )
    )

    assert not caplog.messages
    assert (read.vars, read.reconcile_period) == ({"tierName": "gold"}, 5400)
    assert not any([read.manage_status, read.watch_dependent_resources])
    assert not any([read.snake_case_parameters, read.mark_unsafe])
    assert all([read.watch_cluster_scoped_resources, read.watch_annotations_changes])
    assert (read.max_runner_artifacts, read.blacklist) == (5, {ConfigMap})
    assert str(read.selector) == "managed=true,tier=1,zone notin (a,b)"
    assert (read.finalizer.name, read.finalizer.vars) == ("example.com/leave", {"state": "absent"})
    assert read.finalizer.content.path == playbook


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "comments and markers": f"# café\n---\n{CLEAN}# +kubebuilder:scaffold:watch\n...\n---\n",
    "False": CLEAN.replace("false", "False"),
    "no": CLEAN.replace("false", "no"),
    "quoted": CLEAN.replace("false", '"false"').replace("3", "'3'").replace("90s", '"90s"'),
    "letter case": CLEAN.replace("kind", "Kind").replace("manageStatus", "MANAGESTATUS"),
    "empty values": CLEAN + "  playbook: ''\n  vars:\n  finalizer:\n  blacklist: ~\n-\n",
    "merge key": entry(
        "<<: &shared {reconcilePeriod: 1s, manageStatus: no}",
        "reconcilePeriod: 90s",
        "maxRunnerArtifacts: 3",
    ),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_loads_like_a_clean_one(project, caplog, saved):
    assert replace(project.entry(saved), line=1) == project.entry(CLEAN)
    assert not caplog.messages


def test_an_entry_may_build_on_another_or_have_a_document_to_itself(project, caplog):
    text = (
        "- &first\n  " + CLEAN[2:] + "- &second {<<: *first, kind: B}\n- {<<: *second, kind: C}\n"
    )
    controllers = project.load(text + "---\n" + CLEAN.replace("Probe", "D")).registry.controllers

    assert [(c.kind.kind, c.period) for c in controllers] == [
        (kind, 90) for kind in ("Probe", "B", "C", "D")
    ]
    assert not caplog.messages


@pytest.mark.parametrize("group", ["", "group: '', ", "group: , "])
def test_no_group_is_the_core_group(project, group):
    assert project.entry(f"- {{{group}version: v1, kind: Secret, role: probe}}").kind == Kind(
        "v1", "Secret"
    )


def test_variables_are_replaced_and_unset_ones_stay(project, monkeypatch):
    monkeypatch.setenv("ROLE", "probe")
    monkeypatch.setenv("EVERY", "5")
    text = entry("reconcilePeriod: ${EVERY}m", "vars: {a: '$NOT_SET', b: 5$}", runs="role: $ROLE")
    read = project.entry(text)

    assert (read.content.role, read.reconcile_period) == ("probe", 300)
    assert read.vars == {"a": "${NOT_SET}", "b": "5$"}


def test_a_selector_with_an_unset_variable_matches_nothing(project, caplog):
    selector = project.entry(entry("selector: {matchLabels: {tier: '${NOT_SET}'}}")).selector

    assert not selector.matches({})
    assert not selector.matches({"tier": "", "unset-variable": ""})
    assert "line 5: ${NOT_SET} is not set, so this selector matches no object" in caplog.text


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("reconcile_period: 5s", "reconcile_period is ignored. Did you mean reconcilePeriod?"),
        ("maxWorkers: 4", "the unknown key maxWorkers is ignored."),
        ("selector: {matchLabel: {a: b}}", "Did you mean matchLabels?"),
        ("role: probe", "role is already set at line 4. The later value is used."),
    ],
)
def test_what_is_ignored_gets_a_warning_with_its_line(project, caplog, line, warning):
    project.load(entry(line))

    (message,) = caplog.messages
    assert message.startswith(f"{project.watches}, line 5: ")
    assert warning in message


def test_a_playbook_wins_over_a_role(project, caplog):
    playbook = project.write("site.yml", "[]")

    assert project.entry(entry("playbook: site.yml")).content.path == playbook
    assert "line 4: the role is ignored" in caplog.text


def test_a_finalizer_with_only_vars_runs_the_main_role(project):
    read = project.entry(entry("finalizer: {name: a/b, vars: {state: absent}}"))
    assert read.finalizer.content == read.content


BOMB = "".join(f"- &a{n} [{f'*a{n - 1},' * 9 if n else 'x'}]\n" for n in range(12))
REFUSED = [
    (entry("reconcilePeriod: 30"), 5, "cannot be 30: a duration needs a unit"),
    (entry("reconcilePeriod: 1d"), 5, "its largest unit is h"),
    (entry("reconcilePeriod: [1s]"), 5, "reconcilePeriod must be text"),
    (entry("manageStatus: maybe"), 5, "manageStatus must be true or false"),
    (entry("maxRunnerArtifacts: -1"), 5, "must be a whole number"),
    (entry("vars: [a]"), 5, "vars must be a mapping"),
    (entry("blacklist: ConfigMap"), 5, "blacklist must be a list"),
    (entry("blacklist: [ConfigMap]"), 5, "must be a mapping of group, version, kind"),
    (entry("blacklist:", "- kind: ConfigMap"), 6, "an item of blacklist needs a version"),
    (entry("finalizer: {role: probe}"), 5, "the finalizer needs a name"),
    (entry("finalizer: {name: a/b}"), 5, "needs a role, a playbook or vars"),
    (entry("finalizer:", "  name: a/b", "  role: nil"), 7, "the role nil was not found"),
    (entry("selector: {matchExpressions: [{key: a, operator: Is}]}"), 5, "needs In or NotIn"),
    (entry("vars: {a: ${NOT_SET}}"), 5, "Note that ${NOT_SET} is not set"),
    (entry("kind: Other"), 5, "kind is already set at line 3. Start each entry with '- '"),
    (entry(runs="chart: charts/probe"), 4, "a chart is for a Helm operator"),
    (entry(runs="playbook: nil.yml"), 4, "the playbook nil.yml was not found"),
    (entry(runs="vars: {}"), 1, "the entry for Probe needs a role or a playbook"),
    (entry().replace("  kind", "\tkind"), 3, "indented with a tab"),
    (entry().replace("group: ", "group:\xa0"), 2, "the one above has a no-break space"),
    (f"```yaml\n{entry()}```", 1, "a Markdown fence is not YAML"),
    (entry().replace("v1", "apps/v1"), 2, "apps/v1 is not a version"),
    (entry().replace("v1", "$NOT_SET"), 2, "${NOT_SET} is not set"),
    (entry().replace("Probe", "''"), 3, "the entry needs a kind"),
    (entry().replace("- ", "  "), 1, "a watches file is a list of entries"),
    ("- Probe", 1, "item 1 is not a mapping"),
    ("apiVersion: v1\nkind: Secret", 1, "this is a manifest, for --apply"),
    (BOMB, 7, "values, with aliases expanded"),
    ("- " + "[" * 200 + "]" * 200, 1, "nested more than 100 levels"),
    ("---\n# nothing yet\n", None, "there is nothing to watch"),
    ("#" * (2**20 + 1), None, "larger than the limit of 1 MiB"),
    ("- {}\n" * 1001, None, "more than the limit of 1,000 entries"),
    (b"# caf\xe9\n", None, "save it as UTF-8"),
]


@pytest.mark.parametrize(("text", "line", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_a_refusal_names_the_file_the_line_and_the_cause(project, text, line, cause):
    with pytest.raises(StartupError) as refusal:
        project.load(text)

    where = f"{project.watches}, line {line}: " if line else f"{project.watches}: "
    assert str(refusal.value).startswith(where)
    assert cause in str(refusal.value)


def test_a_missing_file_is_not_taken_for_a_module(project):
    with pytest.raises(StartupError, match=r"^watches\.yaml: no such file"):
        load_manager(["watches.yaml"], name="test")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("300ms", 0.3), ("1.5h", 5400), ("2h45m", 9900), ("+.5s", 0.5), ("-5µs", -5e-6)],
)
def test_durations_are_gos(text, seconds):
    assert parse_go_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "s", "1h 30m", "1H", "1e3s", "9" * 400 + "h"])
def test_other_durations_are_refused(text):
    with pytest.raises(ValueError, match="a duration"):
        parse_go_duration(text)


@pytest.mark.parametrize(
    "value", ["!!bool maybe", "!!int ''", "!!int [1]", "!!map [1]", "!!timestamp [1]", "!!set {a}"]
)
def test_a_value_that_its_tag_or_json_cannot_hold_is_refused(project, value):
    with pytest.raises(StartupError, match=r"watches\.yaml, line \d: not valid YAML"):
        project.load(entry(f"vars: {{a: {value}}}"))


def test_every_mistake_is_told_at_once_and_only_once(project):
    text = """\
- group: Example_com
  kind: One
  role: absent
  manageStatus: maybe
  reconcilePeriod: 5
- just a line
- version: v1
  kind: [Two]
  finalizer: {name: a/b, role: absent}
  selector: {matchExpressions: [{key: a}]}
"""
    path = project.write("watches.yaml", text)
    with pytest.raises(StartupError) as caught:
        load_manager([str(path)], name="operator")
    found = re.findall(r"^\S+, line (\d+): (\S+ \S+)", str(caught.value), re.MULTILINE)
    assert [int(line) for line, _ in found] == [1, 1, 1, 3, 4, 5, 7, 8, 9, 10], found
