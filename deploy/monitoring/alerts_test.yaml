# promtool test rules alerts_test.yaml
# In each test, the instances that start with "a" must fire and the others must not.
rule_files: [alerts.yaml]
evaluation_interval: 30s

tests:
- name: down, but not for a restart
  interval: 30s
  input_series:
  - {series: 'up{job="breakwater", instance="a"}', values: 0x10}
  - {series: 'up{job="breakwater", instance="restarted"}', values: 1x4 0 0 1x4}
  - {series: 'up{job="other", instance="other"}', values: 0x10}
  alert_rule_test:
  - eval_time: 3m
    alertname: BreakwaterDown
    exp_alerts:
    - exp_labels: {severity: critical, job: breakwater, instance: a}
      exp_annotations:
        summary: Breakwater on a does not answer scrapes.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterdown

- name: a circuit that alternates between open and half-open, but not junk's or an idle one
  interval: 30s
  input_series:
  - {series: 'breakwater_circuit_state{instance="a", webhook="w", kind="TokenReview", flow="known"}', values: 2 1 2 1 2 1 1 2 2}
  - {series: 'breakwater_reviews_total{instance="a", webhook="w", kind="TokenReview", flow="known", outcome="stale_allow"}', values: 0+9x8}
  - {series: 'breakwater_circuit_state{instance="junk", webhook="w", kind="TokenReview", flow="doubtful"}', values: 2x8}
  - {series: 'breakwater_reviews_total{instance="junk", webhook="w", kind="TokenReview", flow="doubtful", outcome="circuit_open"}', values: 0+9x8}
  - {series: 'breakwater_circuit_state{instance="idle", webhook="w", kind="TokenReview", flow="returning"}', values: 1x8}
  - {series: 'breakwater_reviews_total{instance="idle", webhook="w", kind="TokenReview", flow="returning", outcome="circuit_open"}', values: 9x8}
  - {series: 'breakwater_circuit_state{instance="closed", webhook="w", kind="TokenReview", flow="known"}', values: 0x8}
  - {series: 'breakwater_reviews_total{instance="closed", webhook="w", kind="TokenReview", flow="known", outcome="allowed"}', values: 0+9x8}
  alert_rule_test:
  - {eval_time: 1m, alertname: BreakwaterCircuitOpen}
  - eval_time: 4m
    alertname: BreakwaterCircuitOpen
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: w, kind: TokenReview, flow: known}
      exp_annotations:
        summary: TokenReview calls to w from a keep failing for known callers.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwatercircuitopen

- name: real users shed or turned away unread, but not junk or one burst
  interval: 30s
  input_series:
  - {series: 'breakwater_reviews_total{instance="a", webhook="w", flow="returning", outcome="queue_timeout"}', values: 0+3x14}
  - {series: 'breakwater_reviews_total{instance="a", webhook="door", flow="new", outcome="at_capacity"}', values: 0+3x14}
  - {series: 'breakwater_reviews_total{instance="junk", webhook="w", flow="new", outcome="queue_full"}', values: 0+900x14}
  - {series: 'breakwater_reviews_total{instance="burst", webhook="w", flow="known", outcome="queue_full"}', values: 0 0 50x12}
  - {series: 'breakwater_reviews_total{instance="healthy", webhook="w", flow="known", outcome="allowed"}', values: 0+900x14}
  alert_rule_test:
  - eval_time: 7m
    alertname: BreakwaterUsersShed
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w}
      exp_annotations:
        summary: Breakwater on a is turning away real users of w.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterusersshed
    - exp_labels: {severity: critical, instance: a, webhook: door}
      exp_annotations:
        summary: Breakwater on a is turning away real users of door.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterusersshed

- name: an outage warns, then pages with minutes left; a blip does neither
  interval: 30s
  input_series:
  - {series: 'breakwater_stale_answers_total{instance="a", webhook="w", cause="circuit_open"}', values: 0+50x14}
  - {series: 'breakwater_stale_remaining_seconds{instance="a", webhook="w"}', values: 600-30x14}
  - {series: 'breakwater_stale_answers_total{instance="refreshing", webhook="w", cause="refreshing"}', values: 0+50x14}
  - {series: 'breakwater_stale_remaining_seconds{instance="refreshing", webhook="w"}', values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf}
  - {series: 'breakwater_stale_answers_total{instance="blip", webhook="w", cause="deadline"}', values: 0 0 5x12}
  - {series: 'breakwater_stale_remaining_seconds{instance="blip", webhook="w"}', values: 600-30x14}
  alert_rule_test:
  - eval_time: 3m
    alertname: BreakwaterServingStale
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: w}
      exp_annotations:
        summary: Users of w on a are getting in on old answers.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterservingstale
  - {eval_time: 5m, alertname: BreakwaterStaleRunningOut}
  - eval_time: 6m
    alertname: BreakwaterStaleRunningOut
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w}
      exp_annotations:
        summary: Users of w on a start losing access in 4m 0s.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterstalerunningout

- name: refreshes that fail are an outage too
  interval: 30s
  input_series:
  - {series: 'breakwater_stale_answers_total{instance="a", webhook="w", cause="refreshing"}', values: 0+50x14}
  - {series: 'breakwater_stale_remaining_seconds{instance="a", webhook="w"}', values: 600-30x14}
  alert_rule_test:
  - eval_time: 3m
    alertname: BreakwaterServingStale
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: w}
      exp_annotations:
        summary: Users of w on a are getting in on old answers.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterservingstale
  - eval_time: 6m
    alertname: BreakwaterStaleRunningOut
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w}
      exp_annotations:
        summary: Users of w on a start losing access in 4m 0s.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterstalerunningout

- name: the page goes on once the last stale answer has run out
  interval: 30s
  input_series:
  - {series: 'breakwater_stale_answers_total{instance="a", webhook="w", cause="circuit_open"}', values: 50x10}
  - {series: 'breakwater_stale_remaining_seconds{instance="a", webhook="w"}', values: 0x10}
  alert_rule_test:
  - eval_time: 4m
    alertname: BreakwaterStaleRunningOut
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w}
      exp_annotations:
        summary: Users of w on a start losing access in 0s.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterstalerunningout

- name: a False condition, but not a Progressing one
  interval: 30s
  input_series:
  - {series: 'breakwater_condition{instance="a", webhook="w", condition="Connects", status="False"}', values: 1x8}
  - {series: 'breakwater_condition{instance="blip", webhook="w", condition="Connects", status="False"}', values: 0x8}
  - {series: 'breakwater_condition{instance="blip", webhook="w", condition="Connects", status="Progressing"}', values: 1x8}
  alert_rule_test:
  - eval_time: 3m
    alertname: BreakwaterConditionFalse
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: w, condition: Connects}
      exp_annotations:
        summary: Connects is False for w on a.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterconditionfalse

- name: a failed reload, but not a typo that was mended
  interval: 1m
  input_series:
  - {series: 'breakwater_reload_success{instance="a"}', values: 1 0x7}
  - {series: 'breakwater_reload_success{instance="mended"}', values: 1 0 0 1x5}
  alert_rule_test:
  - eval_time: 7m
    alertname: BreakwaterReloadFailed
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations:
        summary: Breakwater on a is not running what its files say.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterreloadfailed

- name: a certificate with 13 days left, but not one with 15
  interval: 1m
  input_series:
  - {series: 'breakwater_certificate_expiry_timestamp_seconds{instance="a", certificate="serving"}', values: 1123200x12}
  - {series: 'breakwater_certificate_expiry_timestamp_seconds{instance="later", certificate="serving"}', values: 1296000x12}
  alert_rule_test:
  - eval_time: 11m
    alertname: BreakwaterCertificateExpiring
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, certificate: serving}
      exp_annotations:
        summary: The serving certificate on a has under 14 days left.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwatercertificateexpiring

- name: traffic that stopped or never came, but not a trickle
  interval: 1m
  input_series:
  - {series: 'breakwater_slots_limit{instance="a", webhook="stopped"}', values: 8x80}
  - {series: 'breakwater_reviews_total{instance="a", webhook="stopped"}', values: 0 5x79}
  - {series: 'breakwater_slots_limit{instance="a", webhook="never"}', values: 8x80}
  - {series: 'breakwater_slots_limit{instance="trickle", webhook="w"}', values: 8x80}
  - {series: 'breakwater_reviews_total{instance="trickle", webhook="w"}', values: 0x40 1x40}
  alert_rule_test:
  - {eval_time: 50m, alertname: BreakwaterNoTraffic}
  - eval_time: 75m
    alertname: BreakwaterNoTraffic
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: stopped}
      exp_annotations:
        summary: No review for stopped has reached a in an hour; kube-apiserver may be bypassing it.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaternotraffic
    - exp_labels: {severity: warning, instance: a, webhook: never}
      exp_annotations:
        summary: No review for never has reached a in an hour; kube-apiserver may be bypassing it.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaternotraffic

- name: fast errors for known users, but not a few or junk's
  interval: 30s
  input_series:
  - {series: 'breakwater_reviews_total{instance="a", webhook="w", kind="AdmissionReview", flow="known", outcome="upstream_error"}', values: 0+9x16}
  - {series: 'breakwater_reviews_total{instance="a", webhook="w", kind="AdmissionReview", flow="known", outcome="cached_allow"}', values: 0+900x16}
  - {series: 'breakwater_reviews_total{instance="few", webhook="w", kind="AdmissionReview", flow="known", outcome="upstream_error"}', values: 0+9x16}
  - {series: 'breakwater_reviews_total{instance="few", webhook="w", kind="AdmissionReview", flow="known", outcome="forwarded"}', values: 0+900x16}
  - {series: 'breakwater_reviews_total{instance="junk", webhook="w", kind="AdmissionReview", flow="doubtful", outcome="deadline"}', values: 0+900x16}
  - {series: 'breakwater_reviews_total{instance="junk", webhook="w", kind="AdmissionReview", flow="known", outcome="forwarded"}', values: 0+9x16}
  alert_rule_test:
  - eval_time: 7m
    alertname: BreakwaterUsersFailing
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w, kind: AdmissionReview}
      exp_annotations:
        summary: Over a tenth of known users' AdmissionReviews fail at w from a.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterusersfailing

- name: users who are always new fail or are shed, but not junk, a few or one burst
  interval: 30s
  input_series:
  - {series: 'breakwater_new_logins_total{instance="a", webhook="w", result="failed"}', values: 0+1x16}
  - {series: 'breakwater_new_logins_total{instance="a", webhook="w", result="answered"}', values: 70x16}
  - {series: 'breakwater_new_logins_total{instance="a", webhook="busy", result="shed"}', values: 0+5x16}
  - {series: 'breakwater_new_logins_total{instance="a", webhook="busy", result="answered"}', values: 0+5x16}
  - {series: 'breakwater_reviews_total{instance="junk", webhook="w", flow="new", outcome="queue_full"}', values: 0+900x16}
  - {series: 'breakwater_new_logins_total{instance="junk", webhook="w", result="shed"}', values: 0x16}
  - {series: 'breakwater_new_logins_total{instance="junk", webhook="w", result="answered"}', values: 0+5x16}
  - {series: 'breakwater_new_logins_total{instance="few", webhook="w", result="failed"}', values: 0+1x16}
  - {series: 'breakwater_new_logins_total{instance="few", webhook="w", result="answered"}', values: 0+50x16}
  - {series: 'breakwater_new_logins_total{instance="burst", webhook="w", result="shed"}', values: 0 0 500x14}
  alert_rule_test:
  - eval_time: 6m30s
    alertname: BreakwaterLoginsFailing
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w}
      exp_annotations:
        summary: Over a fifth of new logins to w on a get no verdict.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterloginsfailing
    - exp_labels: {severity: critical, instance: a, webhook: busy}
      exp_annotations:
        summary: Over a fifth of new logins to busy on a get no verdict.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterloginsfailing

- name: everyone denied, but not a run that an allow ends
  interval: 30s
  input_series:
  - {series: 'breakwater_denying_everyone{instance="a", webhook="w"}', values: 1x8}
  - {series: 'breakwater_denying_everyone{instance="ended", webhook="w"}', values: 1 1 1 0 1x4}
  alert_rule_test:
  - eval_time: 4m
    alertname: BreakwaterDenyingEveryone
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, webhook: w}
      exp_annotations:
        summary: Tokens that look good are being denied by w on a, and none is allowed.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterdenyingeveryone

- name: handshakes that keep failing, but not one scan
  interval: 30s
  input_series:
  - {series: 'breakwater_handshakes_failing{instance="a"}', values: 4x12}
  - {series: 'breakwater_handshakes_failing{instance="scanned"}', values: 0x8 90 90 0 0}
  alert_rule_test:
  - eval_time: 5m
    alertname: BreakwaterHandshakesFailing
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations:
        summary: Callers keep failing the TLS handshake with Breakwater on a.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterhandshakesfailing

- name: allows pushed out, but not denials
  interval: 30s
  input_series:
  - {series: 'breakwater_cache_early_evictions_total{instance="a", webhook="w", cache="allows"}', values: 0+2x24}
  - {series: 'breakwater_cache_early_evictions_total{instance="junk", webhook="w", cache="denials"}', values: 0+900x24}
  alert_rule_test:
  - eval_time: 11m
    alertname: BreakwaterCacheTooSmall
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: w}
      exp_annotations:
        summary: The cache of w on a is dropping allows that an outage would need.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwatercachetoosmall

- name: one lost audit line, but not those lost long ago
  interval: 30s
  input_series:
  - {series: 'breakwater_audit_lines_total{instance="a", result="lost"}', values: 0 0 1x6}
  - {series: 'breakwater_audit_lines_total{instance="earlier", result="lost"}', values: 7x8}
  - {series: 'breakwater_audit_lines_total{instance="earlier", result="written"}', values: 0+9x8}
  alert_rule_test:
  - eval_time: 2m
    alertname: BreakwaterAuditLinesLost
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations:
        summary: Breakwater on a has lost lines of its audit trail.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterauditlineslost

- name: a replica that is left out again and again, but not for a restart or while idle
  interval: 30s
  input_series:
  - {series: 'breakwater_replica_state{instance="a", webhook="w", replica="sick"}', values: 2 1 2 1 2 1 2 1 2 1 2 1 2 1}
  - {series: 'breakwater_replica_state{instance="a", webhook="w", replica="well"}', values: 0x13}
  - {series: 'breakwater_upstream_calls_total{instance="a", webhook="w"}', values: 0+9x13}
  - {series: 'breakwater_replica_state{instance="restarted", webhook="w", replica="r"}', values: 0x8 2 2 1 0 0}
  - {series: 'breakwater_upstream_calls_total{instance="restarted", webhook="w"}', values: 0+9x13}
  - {series: 'breakwater_replica_state{instance="idle", webhook="w", replica="r"}', values: 2x13}
  - {series: 'breakwater_upstream_calls_total{instance="idle", webhook="w"}', values: 9x13}
  alert_rule_test:
  - eval_time: 6m
    alertname: BreakwaterReplicaLeftOut
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, webhook: w, replica: sick}
      exp_annotations:
        summary: Replica sick of w is left out by a.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterreplicaleftout

- name: each trouble with peers, but not a reboot
  interval: 30s
  input_series:
  - {series: 'breakwater_peers{instance="a-wrong-key", state="wrong_key"}', values: 1x32}
  - {series: 'breakwater_peers_listening{instance="a-deaf"}', values: 0x32}
  - {series: 'breakwater_peers_disagreeing{instance="a-disagreeing"}', values: 1x32}
  - {series: 'breakwater_peers_clock_skew_seconds{instance="a-skewed"}', values: 30x32}
  - {series: 'breakwater_peers{instance="reboot", state="unreachable"}', values: 0x11 1x20}
  - {series: 'breakwater_peers{instance="well", state="connected"}', values: 2x32}
  - {series: 'breakwater_peers_listening{instance="well"}', values: 1x32}
  - {series: 'breakwater_peers_disagreeing{instance="well"}', values: 0x32}
  - {series: 'breakwater_peers_clock_skew_seconds{instance="well"}', values: 1x32}
  alert_rule_test:
  - eval_time: 16m
    alertname: BreakwaterPeersInTrouble
    exp_alerts:
    - exp_labels: {severity: warning, instance: a-deaf}
      exp_annotations:
        summary: Breakwater on a-deaf cannot share allows and purges with every peer.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeersintrouble
    - exp_labels: {severity: warning, instance: a-disagreeing}
      exp_annotations:
        summary: Breakwater on a-disagreeing cannot share allows and purges with every peer.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeersintrouble
    - exp_labels: {severity: warning, instance: a-skewed}
      exp_annotations:
        summary: Breakwater on a-skewed cannot share allows and purges with every peer.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeersintrouble
    - exp_labels: {severity: warning, instance: a-wrong-key}
      exp_annotations:
        summary: Breakwater on a-wrong-key cannot share allows and purges with every peer.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeersintrouble

- name: a peer whose config differs, but not during a rollout
  interval: 30s
  input_series:
  - {series: 'breakwater_peer_config_differs{instance="a", peer="b:9442"}', values: 1x34}
  - {series: 'breakwater_peer_config_differs{instance="a", peer="rolled:9442"}', values: 1x20 0x14}
  alert_rule_test:
  - eval_time: 16m
    alertname: BreakwaterPeerConfigDiffers
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, peer: "b:9442"}
      exp_annotations:
        summary: Breakwater on a and its peer b:9442 run different configs.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterpeerconfigdiffers

- name: saves that keep failing, but not one
  interval: 30s
  input_series:
  - {series: 'breakwater_state_save_failing{instance="a"}', values: 1x8}
  - {series: 'breakwater_state_save_failing{instance="once"}', values: 0x4 1 0x3}
  alert_rule_test:
  - eval_time: 3m
    alertname: BreakwaterStateNotSaved
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations:
        summary: Breakwater on a cannot save its allows, so a restart would lose them.
        runbook_url: https://github.com/breakwater/breakwater/blob/main/docs/runbook.md#breakwaterstatenotsaved
