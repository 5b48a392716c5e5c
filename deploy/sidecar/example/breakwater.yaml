apiVersion: breakwater/v1
listen:
  address: ":9440"
  # Over HTTP/2, kube-apiserver would send every review to one pod.
  http2: false
  tls:
    certFile: /etc/breakwater/tls/tls.crt
    keyFile: /etc/breakwater/tls/tls.key
admin:
  address: ":9441"
  socket: /run/breakwater/admin.sock
shutdown:
  # Together, less than the webhook's preStop sleep.
  delay: 10s
  timeout: 15s
webhooks:
- name: webhook
  # observe forwards everything and measures. enforce protects.
  mode: observe
  upstream:
    url: https://127.0.0.1:8443
    tls:
      caFile: /etc/breakwater/tls/ca.crt
      serverName: "token-webhook.auth.svc"
