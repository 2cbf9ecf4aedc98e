# Example Prometheus rules for the dashboard's /metrics. Load the file with `rule_files`, or paste
# `groups` into the spec of a PrometheusRule. `keep_firing_for` needs Prometheus 2.42.
#
# The two rules on findings also work on a manager's own --metrics-listen, which has no `operator`
# label. A finding has passed its thresholds already, so `for` only sets how soon you hear of it.
groups:
  - name: pilothouse
    rules:
      - alert: PilothouseErrorFinding
        expr: max by (cluster, operator, code, controller) (pilothouse_findings{severity="error"}) > 0
        for: 5m
        # A restarted manager takes a while to find the same cause again.
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.code }} in {{ or $labels.controller $labels.operator }}"
          description: The dashboard's Findings page names the cause and the fix.

      - alert: PilothouseWarningFinding
        expr: max by (cluster, operator, code, controller) (pilothouse_findings{severity="warning"}) > 0
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.code }} in {{ or $labels.controller $labels.operator }}"
          description: The dashboard's Findings page names the cause and the fix.

      # Findings that no manager confirms leave the gauge, so silence needs alerts of its own.
      - alert: PilothouseNoLeader
        expr: >-
          max by (cluster, operator) (max_over_time(pilothouse_manager_up[1d]))
          unless on (cluster, operator) (leader_election_master_status == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No manager is leading {{ $labels.operator }}"
          description: >-
            Nothing is being reconciled, or the managers cannot reach the database. If the operator
            was retired on purpose, this ends a day after it was last seen.

      - alert: PilothouseNotReporting
        expr: pilothouse_manager_up == 1 unless pilothouse_manager_reporting == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Reports from {{ $labels.operator }} are not being stored"
          description: >-
            Redis or the Celery workers are in trouble, or a handler blocks the event loop. History
            and findings are out of date.

      - alert: PilothouseNotScraped
        expr: absent(pilothouse_manager_up)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus sees no Pilothouse manager
          description: The dashboard is down, its token has expired, or every manager has stopped.

      - alert: PilothousePauseForgotten
        expr: sum by (cluster, operator, controller) (pilothouse_pauses) > 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} has been paused for a day"
          description: The controller's page says who paused it, and why.
