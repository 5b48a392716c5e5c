# Admits only those who need the webhook's pods, and only through Breakwater.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: token-webhook
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: token-webhook
  policyTypes: [Ingress]
  ingress:
  # kube-apiserver is on the host network, which pod selectors do not match.
  # Replace this range with the addresses its calls arrive from: the control-plane
  # nodes', or with some network plugins their tunnel addresses.
  - from:
    - ipBlock:
        cidr: 192.0.2.0/24
    ports:
    - port: https
  # OpenShift: kube-apiserver on the host network, and its operator, which dials
  # each webhook itself to check it. Elsewhere these match nothing.
  - from:
    - namespaceSelector:
        matchLabels:
          policy-group.network.openshift.io/host-network: ""
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: openshift-kube-apiserver-operator
      podSelector:
        matchLabels:
          app: kube-apiserver-operator
    ports:
    - port: https
  # Prometheus, to the admin port only.
  - from:
    - namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: [monitoring, openshift-user-workload-monitoring]
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus
    ports:
    - port: breakwater
