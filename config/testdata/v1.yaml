# Every key of breakwater/v1, none at its default. Later releases must read this file as it is.
apiVersion: breakwater/v1
listen:
  address: 10.0.0.1:8443
  insecure: true
  tls:
    certFile: pki/serving.crt
    keyFile: pki/serving.key
    clientCAFile: /etc/kubernetes/pki/ca.crt
admin:
  address: "[::1]:8081"
  socket: /run/breakwater/admin.sock
log:
  level: debug
  format: console
shutdown:
  delay: 7s
  timeout: 45s
state:
  dir: ../state
webhooks:
- name: keystone
  path: /keystone/
  mode: observe
  upstream:
    url: https://10.0.0.2:8443/webhook
    tls:
      caFile: pki/webhook-ca.crt
      certFile: pki/client.crt
      keyFile: pki/client.key
      serverName: keystone.example.com
    timeout: 1m30s
    denyStatuses: [401, 404]
  deadline: 4s
  limits:
    maxConcurrent: 13
    maxQueue: 64
    maxQueueWait: 1500ms
    maxPerSecond: 2.5
  breaker:
    failures: 3
    openFor: 6s
  cache:
    allowTTL: 2m
    denyTTL: 11s
    staleFor: 1h
    maxAllows: 1000
    maxDenials: 2000
  canary:
    tokenFile: canary.token
  refuse:
  - issuer: https://kubernetes.default.svc
  - prefix: "0123"
  authorization:
    onFailure: deny
    allowTTL: 31s
    denyTTL: 12s
    staleFor: 5m
  admission:
    onFailure: deny
- name: legacy
  upstream:
    kubeconfig: webhook.kubeconfig
