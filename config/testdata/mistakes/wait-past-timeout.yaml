webhooks:
- upstream:
    url: https://127.0.0.1:5000
    timeout: 4s
  limits: {maxQueueWait: 5s}
#> f.yaml:5:26: webhooks[0].limits.maxQueueWait (5s) is longer than upstream.timeout (4s); lower it or raise upstream.timeout
