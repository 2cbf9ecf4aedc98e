"""Real playbooks. Each run takes seconds, so each test looks at several things."""

import json
import re
from pathlib import Path

import pytest

from pilothouse import Kind, NotFound, Request
from pilothouse.ansible import watches
from pilothouse.ansible.installed import has_new_templating
from pilothouse.ansible.reconciler import artifacts_folder
from pilothouse.testing import eventually
from tests.support.ansible import ANNOTATIONS, ConfigMap, Probe, conditions, entry
from tests.support.things import Running

SUM = "{{ 6 * 7 }}"
DUMP = """
- name: Dump
  copy:
    dest: "{{ out }}"
    content: "{{ seen | to_json }}"
"""


@pytest.fixture
def start(probes, project):
    def start(text, tasks=None):
        if tasks:
            project.write("roles/probe/tasks/main.yml", tasks)
        managers.append(Running(probes, watches(project.write("watches.yaml", text))))

    managers = []
    yield start
    for manager in managers:
        manager.stop(grace=0)  # A failed playbook is being retried, and no test needs that run.


def run_number(cluster, number):
    eventually(lambda: len(cluster.reconciles) >= number, timeout=90)
    return cluster.reconciles[number - 1]


def old_artifacts(cluster):
    """Create the artifacts of an earlier run for the Probe "blue", and return their folder."""
    folder = artifacts_folder("operator/probe-v1-controller", Request("blue", cluster.namespace))
    (folder / "earlier").mkdir(parents=True)
    return folder


def summary(obj):
    return {name: (c["status"], c["reason"], c["message"]) for name, c in conditions(obj).items()}


def test_a_playbook_gets_its_object_as_data_and_reports_success(
    cluster, project, start, monkeypatch, caplog
):
    monkeypatch.setenv("KEPT", "yes")
    monkeypatch.setenv("PILOTHOUSE_SECRET_KEY", "hunter2")
    monkeypatch.setenv("K8S_AUTH_CONTEXT", "production")
    monkeypatch.setenv("ANSIBLE_DEBUG_LOGS", "true")
    project.write("playbooks/site.yml", "- {hosts: localhost, roles: [probe]}")
    project.write(
        "roles/probe/vars/main.yml",
        """
        whole: "{{ _ansible_tests_example_com_probe }}"
        seen:
          texts: ["{{ some_text }}", "{{ whole.spec.someText }}", "{{ by_key | dict2items }}"]
          values: "{{ _ansible_tests_example_com_probe_spec.lookAlikes }}"
          own: "{{ tier }}"
          name: "{{ ansible_operator_meta.name }}"
          running: "{{ whole.status.conditions[0].reason }}"
          connection: "{{ ansible_connection }}"
          verbosity: "{{ ansible_verbosity }}"
          folder: "{{ inventory_file.split('/')[3:] }}"
          playbook_dir: "{{ playbook_dir }}"
          env: "{{ query('env', 'KEPT', 'PILOTHOUSE_SECRET_KEY', 'K8S_AUTH_CONTEXT') }}"
        """,
    )
    look_alikes = ["123", "no", "", "1e3", "2024-01-01", "é\n😀", 1.5, 1e20, True, {"<<": "="}]
    look_alikes.append({"__ansible_vault": "x"})
    spec = {
        "someText": SUM,
        "byKey": {"{{6*7}}": 1},
        "lookAlikes": look_alikes,
        "tier": "from-spec",
        "ansibleConnection": "none",
        "888": 1,
    }
    annotations = {f"{ANNOTATIONS}/verbosity": "1", f"{ANNOTATIONS}/reconcile-period": "0s"}
    probe = cluster.client.create(Probe.new("blue", spec=spec, annotations=annotations))
    cluster.client.patch_status(probe, {"phase": "Kept"})
    out = project.root / "seen.json"
    start(
        entry(f"vars: {{out: {out}, tier: '{SUM}'}}", runs="playbook: playbooks/site.yml"),
        DUMP
        + "- {name: Say, debug: {msg: Hello}, when: some_text}\n"
        + "- {name: Skip, debug: {}, when: false}\n"
        + "- {name: Shrug, fail: {msg: Minor}, ignore_errors: true}\n"
        + "- block: [{name: Try, fail: {msg: Caught}}]\n"
        + "  rescue: [{name: Hush, debug: {msg: hunter2}, changed_when: true, no_log: true}]\n",
    )
    run = run_number(cluster, 1)

    assert (run["outcome"], run["error"], run["next_at"]) == ("success", "", None)
    assert json.loads(out.read_text()) == {
        "texts": [SUM, SUM, [{"key": "{{6*7}}", "value": 1}]],
        "values": look_alikes,
        "own": 42 if has_new_templating() else "42",
        "name": "blue",
        "running": "Running",
        "connection": "local",
        "verbosity": 1,
        "folder": [
            *("runner", "ansible-tests.example.com", "v1", "Probe", cluster.namespace, "blue"),
            *("inventory", "hosts"),
        ],
        "playbook_dir": str(project.root / "playbooks"),
        "env": ["yes", "", ""],
    }
    assert [(task["name"], task["result"], task["message"]) for task in run["tasks"]] == [
        ("probe : Dump", "changed", ""),
        ("probe : Say", "ok", ""),
        ("probe : Skip", "skipped", ""),
        ("probe : Shrug", "ignored", "Minor"),
        ("probe : Try", "rescued", "Caught"),
        ("probe : Hush", "changed", ""),
    ]
    assert run["tasks"][0]["duration_ms"] > 0
    assert "Hello" in [line["message"] for line in run["logs"]]
    assert "PLAY RECAP" in caplog.text
    assert not re.search("hunter2|PLAY RECAP", json.dumps(run))

    probe = cluster.client.get(Probe, "blue")
    assert probe["status"]["phase"] == "Kept"
    assert summary(probe) == {
        "Running": ("True", "Successful", "Awaiting next reconciliation"),
        "Successful": ("True", "Successful", "Last reconciliation succeeded"),
        "Failure": ("False", "", ""),
    }
    result = conditions(probe)["Running"]["ansibleResult"]
    assert result.pop("completion")
    assert result == {"ok": 4, "changed": 2, "skipped": 1, "failures": 0}


@pytest.mark.skipif(has_new_templating(), reason="ansible-core 2.19 refuses this role")
def test_a_role_sees_what_it_would_under_the_operator_sdk_and_can_requeue(
    cluster, project, start, monkeypatch, tmp_path
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # This is several levels below the root.
    # This module answers as the one of that name in operator_sdk.util does.
    project.write(
        "roles/probe/library/requeue_after.py",
        """
        from ansible.module_utils.basic import AnsibleModule
        module = AnsibleModule({"time": {}})
        module.exit_json(period=module.params["time"])
        """,
    )
    project.write(
        "roles/probe/vars/main.yml",
        """
        seen:
          text: "{{ size * 2 }}"
          tiers: "{{ tiers | join(' ') }}"
          inventory: "{{ inventory_file }}"
          playbook_dir: "{{ playbook_dir }}"
          cwd: "{{ lookup('pipe', 'pwd -P') }}"
          mode: "{{ lookup('pipe', 'ls -ld ' ~ inventory_file.split('/')[:3] | join('/')) }}"
        """,
    )
    cluster.client.create(Probe.new("blue", spec={"size": 2, "prefix": "web"}))
    start(
        entry("vars: {tiers: {gold: 1, bronze: 3}}"),
        """
        - debug: {msg: "seen {{ seen | to_json }}"}
        - debug: {msg: "{{ item }}"}
          loop: "[{% for i in range(size) %}'{{ prefix }}-{{ i }}',{% endfor %}]"
          register: looped
        - debug: {msg: "{{ looped.results | map(attribute='item') | join(' ') }}"}
          when: "'{{ ansible_operator_meta.name }}' == 'blue'"
        - requeue_after: {time: "{{ size }}h"}
        - command: sleep 170
        """,
    )
    run = run_number(cluster, 1)

    assert (run["outcome"], run["error"]) == ("requeue", "")
    assert run["next_at"] - run["started_at"] == pytest.approx(7200, abs=90)
    assert summary(cluster.client.get(Probe, "blue")) == {
        "Running": ("True", "Running", "Running reconciliation")
    }

    dump, warning, looped = (line["message"] for line in run["logs"])
    seen = json.loads(dump.removeprefix("seen "))
    assert (seen["text"], seen["tiers"]) == ("4", "bronze gold")
    assert looped == "web-0 web-1"
    assert warning.endswith("Found: '{{ ansible_operator_meta.name }}' == 'blue'")

    parts = seen["inventory"].split("/")
    assert parts[4:9] == ["ansible-tests.example.com", "v1", "Probe", cluster.namespace, "blue"]
    folder = Path(seen["inventory"]).parents[1]
    assert Path(seen["playbook_dir"]).resolve() == Path(seen["cwd"]) == folder.resolve() / "project"
    assert seen["mode"].startswith("drwx------")
    eventually(lambda: not Path("/".join(parts[:3])).exists())


def test_a_cluster_scoped_core_object_runs_with_the_operators_inventory_and_templates(
    cluster, start, monkeypatch
):
    Path("servers.ini").write_text("[databases]\nprimary")
    monkeypatch.setenv("ANSIBLE_INVENTORY", "servers.ini")
    labels = {"run": cluster.namespace}
    cluster.client.patch(
        cluster.client.get(Kind("v1", "Namespace"), cluster.namespace),
        {"metadata": {"labels": labels, "annotations": {"sum": SUM}}},
    )
    start(
        "- {version: v1, kind: Namespace, role: probe, manageStatus: false, markUnsafe: false, "
        f"selector: {{matchLabels: {json.dumps(labels)}}}}}",
        """
        - ping:
        - assert: {that: "ansible_remote_tmp == lookup('env', 'TMPDIR')"}
        - debug: {msg: "{{ groups.all | join(' ') }}"}
        - debug: {msg: "{{ hostvars.primary.inventory_file.split('/')[4:] | join(' ') }}"}
        - debug: {msg: "{{ __namespace.metadata.annotations.sum }}"}
        """,
    )
    run = run_number(cluster, 1)

    assert (run["outcome"], run["error"]) == ("success", "")
    assert [line["message"] for line in run["logs"]] == [
        "primary",
        f"v1 Namespace {cluster.namespace} inventory hosts",
        "42",
    ]


def test_an_inventory_that_is_missing_fails_the_run_and_is_named(cluster, start, monkeypatch):
    monkeypatch.setenv("ANSIBLE_INVENTORY", "absent.ini")
    cluster.client.create(Probe.new("blue"))
    start(entry())

    assert re.search("inventory could not be set up: .*absent.ini", run_number(cluster, 1)["error"])


def test_history_tells_why_tasks_failed_without_secrets_or_values(cluster, start):
    cluster.client.create(Probe.new("blue", spec={"tier": "hunter2!"}))
    start(
        entry(),
        """
        - {name: Hidden, fail: {msg: hunter2}, no_log: true, ignore_errors: true}
        - {name: Hidden loop, fail: {msg: hunter2}, loop: [1], no_log: true, ignore_errors: true}
        - {name: Loop, fail: {msg: "No {{ item }}"}, loop: [a, b], ignore_errors: true}
        - name: Label
          kubernetes.core.k8s:
            definition:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                name: settings
                namespace: "{{ ansible_operator_meta.namespace }}"
                labels: {tier: "{{ tier }}"}
        """,
    )
    run = run_number(cluster, 1)
    probe = cluster.client.get(Probe, "blue")

    assert run["outcome"] == "error"
    assert "hunter2" not in json.dumps(run)
    hidden, _, loop, label = (task["message"] for task in run["tasks"])
    assert "no_log hides why" in hidden
    assert loop.endswith("No a\nNo b")
    assert "is invalid: metadata.labels: Invalid value: ***: a valid label must" in label
    assert run["error"] == f"PlaybookFailed: probe : Label: {label}"
    assert ("create", "settings", 422) in [
        (w["verb"], w["name"], w["status"]) for w in run["writes"]
    ]
    failure = conditions(probe)["Failure"]
    assert (failure["status"], failure["reason"]) == ("True", "Failed")
    assert "a valid label must" in failure["message"]
    assert failure["ansibleResult"]["failures"] == 1
    assert summary(probe)["Successful"] == ("False", "", "")


@pytest.mark.drill
def test_a_finalizer_stays_until_its_run_is_clean(cluster, project, start):
    allowed = project.root / "allowed"
    probe = cluster.client.create(Probe.new("blue", metadata={"finalizers": ["example.com/other"]}))
    start(
        entry(
            "vars: {state: present}", "finalizer: {name: example.com/own, vars: {state: absent}}"
        ),
        f"- assert: {{that: \"state == 'present' or '{allowed}' is exists\", fail_msg: Not yet}}",
    )
    run_number(cluster, 1)
    cluster.client.delete(probe)

    assert run_number(cluster, 2)["error"].endswith("Not yet")
    finalizers = cluster.client.get(Probe, "blue")["metadata"]["finalizers"]
    assert finalizers == ["example.com/other", "example.com/own"]

    allowed.touch()
    eventually(lambda: cluster.reconciles[-1]["outcome"] == "success", timeout=90)
    probe = cluster.client.get(Probe, "blue")
    assert probe["metadata"]["finalizers"] == ["example.com/other"]
    assert summary(probe)["Failure"] == ("False", "", "")

    runs = len(cluster.reconciles)
    cluster.client.patch(probe, {"spec": {"size": 2}})
    assert run_number(cluster, runs + 1)["tasks"] == []


def test_a_role_that_does_not_parse_fails_with_ansibles_message_and_few_artifacts(cluster, start):
    annotations = {f"{ANNOTATIONS}/max-runner-artifacts": "1", f"{ANNOTATIONS}/verbosity": "loud"}
    cluster.client.create(Probe.new("blue", annotations=annotations))
    artifacts = old_artifacts(cluster)
    start(entry(), "- acme.absent.module: {}")
    run = run_number(cluster, 1)

    assert "couldn't resolve module/action 'acme.absent.module'" in run["error"]
    assert "acme.absent.module" in summary(cluster.client.get(Probe, "blue"))["Failure"][2]
    ignored, *_, output = (line["message"] for line in run["logs"])
    assert ignored == f"{ANNOTATIONS}/verbosity is ignored: it must be from 0 to 7."
    assert output == f"Ansible's whole output is in {artifacts}"
    assert not (artifacts / "earlier").exists()
    eventually(lambda: len(list(artifacts.iterdir())) == 1)


def test_a_bad_period_annotation_fails_without_a_playbook(cluster, start):
    annotations = {f"{ANNOTATIONS}/reconcile-period": "soon"}
    cluster.client.create(Probe.new("blue", annotations=annotations))
    start(entry())
    run = run_number(cluster, 1)

    assert (run["outcome"], run["tasks"]) == ("error", [])
    ((name, (status, _, message)),) = summary(cluster.client.get(Probe, "blue")).items()
    assert (name, status) == ("Failure", "True")
    assert "reconcile-period: a duration is like 30s" in message


def test_an_objects_artifacts_are_removed_with_it(cluster, start):
    annotations = {f"{ANNOTATIONS}/reconcile-period": "soon"}  # With this, no playbook runs.
    probe = cluster.client.create(Probe.new("blue", annotations=annotations))
    artifacts = old_artifacts(cluster)
    start(entry())
    run_number(cluster, 1)
    assert artifacts.exists()

    cluster.client.delete(probe)
    eventually(lambda: cluster.reconciles[-1]["outcome"] == "gone")
    eventually(lambda: not artifacts.exists())  # A run that was under way also ends as `gone`.


def test_a_kind_with_no_status_is_told_of_manage_status(cluster, start):
    cluster.client.create(ConfigMap.new("blue", labels={"run": "me"}))
    start("- {version: v1, kind: ConfigMap, role: probe, selector: {matchLabels: {run: me}}}")

    assert "set `manageStatus: false`" in run_number(cluster, 1)["error"]


@pytest.mark.drill
def test_a_core_kind_runs_only_while_the_selector_matches(cluster, start):
    Secret = Kind("v1", "Secret")
    chosen = cluster.client.create(Secret.new("chosen", labels={"run": "me"}))
    cluster.client.create(Secret.new("other"))
    start(
        "- {version: v1, kind: Secret, role: probe, manageStatus: false, reconcilePeriod: 1s, "
        "selector: {matchLabels: {run: me}}}",
        "- debug: {msg: '{{ __secret.metadata.name }}'}",
    )
    repeat = run_number(cluster, 2)
    cluster.client.patch(chosen, {"metadata": {"labels": None}})
    eventually(lambda: not cluster.reconciles[-1]["tasks"], timeout=90)

    assert [trigger["type"] for trigger in repeat["triggers"]] == ["period"]
    assert [line["message"] for line in repeat["logs"]] == ["chosen"]
    assert {run["name"] for run in cluster.reconciles} == {"chosen"}
    assert cluster.reconciles[-1]["next_at"] is None


@pytest.mark.drill
def test_a_deletion_during_a_run_is_finalized_after_it(cluster, project, start):
    began, go = project.root / "began", project.root / "go"
    project.write("collections/ansible_collections/acme/db/roles/leave/tasks/main.yml", "- ping:")
    probe = cluster.client.create(Probe.new("blue"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANSIBLE_COLLECTIONS_PATH", "collections")
        start(
            entry("finalizer: {name: example.com/own, role: acme.db.leave}"),
            f"- shell: touch {began}; until [ -e {go} ]; do sleep 0.1; done",
        )
    eventually(began.exists, timeout=90)
    cluster.client.delete(probe)
    go.touch()

    assert [task["name"] for task in run_number(cluster, 2)["tasks"]] == ["leave : ping"]
    with pytest.raises(NotFound):
        cluster.client.get(Probe, "blue")
