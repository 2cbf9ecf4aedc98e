# Prometheus rules for Pilothouse. Load this file with `rule_files`, in Prometheus 2.42 or newer.
# `pilothouse manifests --prometheus-rule` prints the same rules for one installation.
#
# Scrape the dashboard's /metrics, or the --metrics-listen of a manager that has no dashboard.
# Give each installation a `job` or `namespace` label of its own, and replace http://127.0.0.1:8000
# with the dashboard's address. docs/runbook.md says what to do about each alert.
#
# `make alerts` generates this file from pilothouse/deployment/alerts.py.
---
groups:
- name: pilothouse
  rules:
  - alert: PilothouseErrorFinding
    expr: max by (cluster, namespace, job, exported_cluster, operator, controller,
      code) ((pilothouse_findings{severity="error"} or label_replace(pilothouse_conflicts{severity="error"},
      "code", "conflict", "", "")) unless on (cluster, namespace, job, instance) pilothouse_manager_info{dashboard="true"})
      > 0
    for: '5m'
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.code }} in {{ with $labels.controller }}{{ . }} of {{ end
        }}{{ or $labels.operator $labels.job }}{{ with or $labels.exported_cluster
        $labels.cluster }} on {{ . }}{{ end }}'
      description: The cause and the fix are on the dashboard's Findings page, or
        else in the manager's log.
      runbook: docs/runbook.md#{{ $labels.code }}
      dashboard_url: http://127.0.0.1:8000/findings/?code={{ $labels.code | urlquery
        }}&operator={{ $labels.operator | urlquery }}&cluster=
    keep_firing_for: '2m'
  - alert: PilothouseWarningFinding
    expr: max by (cluster, namespace, job, exported_cluster, operator, controller,
      code) (pilothouse_findings{severity="warning", code!="paused"} unless on (cluster,
      namespace, job, instance) pilothouse_manager_info{dashboard="true"}) > 0
    for: '15m'
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.code }} in {{ with $labels.controller }}{{ . }} of {{ end
        }}{{ or $labels.operator $labels.job }}{{ with or $labels.exported_cluster
        $labels.cluster }} on {{ . }}{{ end }}'
      description: The cause and the fix are on the dashboard's Findings page, or
        else in the manager's log.
      runbook: docs/runbook.md#{{ $labels.code }}
      dashboard_url: http://127.0.0.1:8000/findings/?code={{ $labels.code | urlquery
        }}&operator={{ $labels.operator | urlquery }}&cluster=
    keep_firing_for: '2m'
  - alert: PilothouseNotScraped
    expr: (group by (cluster, namespace, job) (last_over_time(pilothouse_findings_checked_timestamp_seconds[1d])
      or last_over_time(pilothouse_manager_info{dashboard="false"}[1d])) unless on
      (cluster, namespace, job) (pilothouse_findings_checked_timestamp_seconds or
      pilothouse_manager_info{dashboard="false"})) or absent(last_over_time(pilothouse_findings_checked_timestamp_seconds[1d])
      or last_over_time(pilothouse_manager_info{dashboard="false"}[1d]))
    for: '10m'
    labels:
      severity: critical
    annotations:
      summary: Prometheus gets no metrics from {{ or $labels.job "Pilothouse" }}
      description: The dashboard or its database is down, or Prometheus has no valid
        token for it. If there is no dashboard, every manager is down or cannot be
        reached. No other alert can fire until this is fixed.
      runbook: docs/runbook.md#pilothousenotscraped
      dashboard_url: http://127.0.0.1:8000/
  - alert: PilothouseChecksStopped
    expr: time() - max by (cluster, namespace, job) (pilothouse_findings_checked_timestamp_seconds)
      > 120
    for: '5m'
    labels:
      severity: critical
    annotations:
      summary: The findings of {{ $labels.job }} are no longer updated
      description: They were last updated {{ $value | humanizeDuration }} ago, so
        new problems go unreported. The database cannot be written, as on a full disk.
      runbook: docs/runbook.md#pilothousechecksstopped
      dashboard_url: http://127.0.0.1:8000/
  - alert: PilothousePauseForgotten
    expr: max by (cluster, namespace, job, exported_cluster, operator, controller,
      code) (max_over_time(pilothouse_findings{code="paused"}[10m])) > 0
    for: '1d'
    labels:
      severity: warning
    annotations:
      summary: '{{ with $labels.controller }}{{ . }} of {{ end }}{{ or $labels.operator
        $labels.job }}{{ with or $labels.exported_cluster $labels.cluster }} on {{
        . }}{{ end }} has been paused for a day'
      description: The finding says who paused it, and why. If the pause is meant
        to last, acknowledge the finding.
      runbook: docs/runbook.md#pilothousepauseforgotten
      dashboard_url: http://127.0.0.1:8000/findings/?code={{ $labels.code | urlquery
        }}&operator={{ $labels.operator | urlquery }}&cluster=
  - alert: PilothouseNoLeader
    expr: max by (cluster, namespace, job, name) (leader_election_master_status and
      on (cluster, namespace, job, instance) pilothouse_manager_info{dashboard="false"})
      == 0
    for: '5m'
    labels:
      severity: critical
    annotations:
      summary: No manager is leading {{ $labels.name }}
      description: Its managers are running, but none holds the Lease, so nothing
        is being reconciled. Their logs say whether they can reach the API server.
      runbook: docs/runbook.md#pilothousenoleader
