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
  # systemd holds the ports through a restart, and stops kube-apiserver first.
  delay: 0s
  timeout: 15s
webhooks:
- name: webhook
  # observe forwards everything and measures. enforce protects.
  mode: observe
  upstream:
    kubeconfig: upstream.kubeconfig
  limits:
    # This node's share: the webhook's workers, divided by the nodes that call it.
    maxConcurrent: 8
