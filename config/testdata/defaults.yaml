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
    # timeout: 1m (not set)
    denyStatuses: [400, 401, 403]
  # deadline: 3s (not set)
  limits:
    maxConcurrent: 8
    growTo: 256
    maxQueue: 8192
    # maxQueueWait: 2s (not set)
    maxBodySize: 20Mi
  breaker:
    # failures: 5 (not set)
    openFor: 2s
  cache:
    allowTTL: 1m
    # denyTTL: 10s (not set)
    staleFor: 10m
    maxAllows: 50000
    maxDenials: 20000
    maxBytes: 100000Ki
  authorization:
    # onFailure: error (not set)
    allowTTL: 30s
    denyTTL: 10s
    staleFor: 0s
  admission:
    onFailure: error
