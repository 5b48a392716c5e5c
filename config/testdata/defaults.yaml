apiVersion: breakwater/v1
listen:
  address: 127.0.0.1:9440
  insecure: false
  http2: true
  tls:
    minVersion: '1.2'
admin:
  address: 127.0.0.1:9441
log:
  level: info
  format: json
shutdown:
  delay: 5s
  timeout: 30s
webhooks:
- name: default
  path: /
  mode: enforce
  upstream:
    url: http://127.0.0.1:5000
    attempts: 5
    timeout: 1m
    denyStatuses: [400, 401, 403]
  deadline: auto
  limits:
    maxConcurrent: auto
    growTo: auto
    maxQueue: 8192
    maxQueueWait: auto
    maxBodySize: auto
  breaker:
    failures: auto
    openFor: 1.25s
  cache:
    allowTTL: 1m
    denyTTL: auto
    staleFor: 10m
    maxAllows: auto
    maxDenials: auto
    maxBytes: auto
  authorization:
    onFailure: auto
    allowTTL: 30s
    denyTTL: 10s
    staleFor: 0s
  admission:
    onFailure: auto
