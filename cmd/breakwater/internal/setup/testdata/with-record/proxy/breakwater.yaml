# Breakwater on a control-plane node. Changes to this folder apply within a few
# seconds; `breakwater check --config FILE` prints every setting in effect.
apiVersion: breakwater/v1
listen:
  address: "127.0.0.1:9440"
  tls:
    certFile: serving.crt
    keyFile: serving.key
    clientCAFile: ca.crt
admin:
  address: "127.0.0.1:9441"
  socket: @DIR@/out/state/admin.sock
state:
  dir: @DIR@/out/state
shutdown:
  # When the node shuts down, kube-apiserver needs answers until it has gone.
  delay: 60s
  timeout: 15s
webhooks:
- name: webhook
  # observe forwards everything and measures. enforce protects.
  mode: observe
  upstream:
    kubeconfig: upstream.kubeconfig
  # A token that must always pass tells an outage from a revocation (docs/webhooks.md):
  # canary: {tokenFile: canary.token}
- name: audit
  path: /audit
  # observe forwards everything and measures. enforce protects.
  mode: observe
  upstream:
    kubeconfig: audit.upstream.kubeconfig
  # A batch of audit events can be far larger than a review.
  limits: {maxBodySize: 64Mi}
