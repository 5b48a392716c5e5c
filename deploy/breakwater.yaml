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
  socket: /var/lib/breakwater/admin.sock
state:
  dir: /var/lib/breakwater
webhooks:
- name: webhook
  # observe forwards everything and measures. enforce protects.
  mode: observe
  upstream:
    kubeconfig: upstream.kubeconfig
