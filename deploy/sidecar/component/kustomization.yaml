# Puts Breakwater in front of the workload and Service labelled
# breakwater/sidecar=true. `breakwater inject` needs none of what this expects:
#   - the Service's first port is 443;
#   - the webhook is the first container, and its first port is named https;
#   - its probes give that port by number, since the name moves to Breakwater;
#   - a volume named tls holds its tls.crt and tls.key.
# The config is breakwater.yaml in a ConfigMap named breakwater.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
- path: containers.yaml
  target: {kind: Deployment|StatefulSet|DaemonSet, labelSelector: breakwater/sidecar=true}
- path: pod.yaml
  target: {kind: Deployment|StatefulSet|DaemonSet, labelSelector: breakwater/sidecar=true}
- path: service.yaml
  target: {kind: Service, labelSelector: breakwater/sidecar=true}
