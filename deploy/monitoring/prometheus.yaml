# Nothing here needs a token, so the scrape works while the webhook is down:
# fixed targets rather than discovery through kube-apiserver, and no
# authenticating proxy before the admin port.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
- alerts.yaml

scrape_configs:
# BreakwaterDown selects this job by name.
- job_name: breakwater
  static_configs:
  # Each control-plane node's admin.address.
  - targets: ["192.0.2.11:9441", "192.0.2.12:9441", "192.0.2.13:9441"]
