# Made from alerts.yaml by prometheusrule.sh. Add the labels that your Prometheus's ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: breakwater
spec:
  groups:
  - name: breakwater
    rules:
    - alert: BreakwaterDown
      expr: up{job="breakwater"} == 0
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: Breakwater on {{ $labels.instance }} does not answer scrapes.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterdown
    - alert: BreakwaterCircuitOpen
      expr: |
        max by (instance, webhook, kind, flow) (breakwater_circuit_state{flow=~"known|returning"}) > 0
        and
        sum by (instance, webhook, kind, flow) (rate(breakwater_reviews_total[1m])) > 0
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.kind }} calls to {{ $labels.webhook }} from {{ $labels.instance }} keep failing for {{ $labels.flow }} callers."
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwatercircuitopen
    - alert: BreakwaterUsersShed
      expr: |
        sum by (instance, webhook) (
          rate(breakwater_reviews_total{flow=~"known|returning", outcome=~"queue_full|queue_timeout|rate_limited"}[1m])
          or
          rate(breakwater_reviews_total{outcome="at_capacity"}[1m])
        ) > 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: Breakwater on {{ $labels.instance }} is turning away real users of {{ $labels.webhook }}.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterusersshed
    - alert: BreakwaterUsersFailing
      expr: |
        sum by (instance, webhook, kind) (rate(breakwater_reviews_total{flow="known", outcome=~"deadline|circuit_open|upstream_error|unbelieved_denial|caller_left"}[2m]))
        /
        sum by (instance, webhook, kind) (rate(breakwater_reviews_total{flow="known", outcome!~"cached_.*"}[2m])) > 0.1
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: Over a tenth of known users' {{ $labels.kind }}s fail at {{ $labels.webhook }} from {{ $labels.instance }}.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterusersfailing
    - alert: BreakwaterLoginsFailing
      expr: |
        sum by (instance, webhook) (rate(breakwater_new_logins_total{result!="answered"}[3m]))
        /
        sum by (instance, webhook) (rate(breakwater_new_logins_total[3m])) > 0.2
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: Over a fifth of new logins to {{ $labels.webhook }} on {{ $labels.instance }} get no verdict.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterloginsfailing
    - alert: BreakwaterDenyingEveryone
      expr: max by (instance, webhook) (breakwater_denying_everyone) == 1
      for: 3m
      labels: {severity: critical}
      annotations:
        summary: Tokens that look good are being denied by {{ $labels.webhook }} on {{ $labels.instance }}, and none is allowed.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterdenyingeveryone
    - alert: BreakwaterReplicaLeftOut
      expr: |
        max by (instance, webhook, replica) (max_over_time(breakwater_replica_state[1m])) == 2
        and on (instance, webhook)
        sum by (instance, webhook) (rate(breakwater_upstream_calls_total[1m])) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Replica {{ $labels.replica }} of {{ $labels.webhook }} is left out by {{ $labels.instance }}.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterreplicaleftout
    - alert: BreakwaterServingStale
      expr: |
        sum by (instance, webhook) (rate(breakwater_stale_answers_total{cause!="refreshing"}[1m])) > 0
        or
        sum by (instance, webhook) (rate(breakwater_stale_answers_total[1m])) > 0
        and
        min by (instance, webhook) (breakwater_stale_remaining_seconds) < Inf
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: Users of {{ $labels.webhook }} on {{ $labels.instance }} are getting in on old answers.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterservingstale
    - alert: BreakwaterStaleRunningOut
      expr: |
        min by (instance, webhook) (breakwater_stale_remaining_seconds) < 300
        and
        sum by (instance, webhook) (rate(breakwater_stale_answers_total[2m])) > 0
        or
        min by (instance, webhook) (breakwater_stale_remaining_seconds) == 0
      for: 30s
      labels: {severity: critical}
      annotations:
        summary: Users of {{ $labels.webhook }} on {{ $labels.instance }} start losing access in {{ $value | humanizeDuration }}.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterstalerunningout
    - alert: BreakwaterConditionFalse
      expr: max by (instance, webhook, condition) (breakwater_condition{status="False"}) == 1
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.condition }} is False for {{ $labels.webhook }} on {{ $labels.instance }}."
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterconditionfalse
    - alert: BreakwaterHandshakesFailing
      expr: max by (instance) (breakwater_handshakes_failing) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Callers keep failing the TLS handshake with Breakwater on {{ $labels.instance }}.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterhandshakesfailing
    - alert: BreakwaterCacheTooSmall
      expr: sum by (instance, webhook) (rate(breakwater_cache_early_evictions_total{cache="allows"}[5m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The cache of {{ $labels.webhook }} on {{ $labels.instance }} is dropping allows that an outage would need.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwatercachetoosmall
    - alert: BreakwaterAuditLinesLost
      expr: sum by (instance) (increase(breakwater_audit_lines_total{result="lost"}[10m])) > 0
      labels: {severity: warning}
      annotations:
        summary: Breakwater on {{ $labels.instance }} has lost lines of its audit trail.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterauditlineslost
    - alert: BreakwaterPeersInTrouble
      expr: |
        max by (instance) (
          breakwater_peers{state!="connected"} > 0
          or breakwater_peers_listening == 0
          or breakwater_peers_disagreeing > 0
          or breakwater_peers_clock_skew_seconds > 5
        )
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Breakwater on {{ $labels.instance }} cannot share allows and purges with every peer.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeersintrouble
    - alert: BreakwaterPeerConfigDiffers
      expr: max by (instance, peer) (breakwater_peer_config_differs) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Breakwater on {{ $labels.instance }} and its peer {{ $labels.peer }} run different configs.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeerconfigdiffers
    - alert: BreakwaterStateNotSaved
      expr: max by (instance) (breakwater_state_save_failing) == 1
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: Breakwater on {{ $labels.instance }} cannot save its allows, so a restart would lose them.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterstatenotsaved
    - alert: BreakwaterReloadFailed
      expr: min by (instance) (breakwater_reload_success) == 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Breakwater on {{ $labels.instance }} is not running what its files say.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterreloadfailed
    - alert: BreakwaterCertificateExpiring
      expr: min by (instance, webhook, certificate) (breakwater_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The {{ $labels.certificate }} certificate on {{ $labels.instance }} has under 14 days left.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwatercertificateexpiring
    - alert: BreakwaterNoTraffic
      expr: |
        max by (instance, webhook) (breakwater_slots_limit)
        unless
        sum by (instance, webhook) (rate(breakwater_reviews_total[10m])) > 0
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: No review for {{ $labels.webhook }} has reached {{ $labels.instance }} in an hour; kube-apiserver may be bypassing it.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaternotraffic
