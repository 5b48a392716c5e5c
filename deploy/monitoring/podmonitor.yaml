# Scrapes every sidecar, for the Prometheus Operator. Add the labels that your
# Prometheus's podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: breakwater
spec:
  # A sidecar has no label of its own. It is found by the name of its admin port.
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
  - port: breakwater
    interval: 15s
    relabelings:
    # BreakwaterDown selects the job by name.
    - {action: replace, targetLabel: job, replacement: breakwater}
