webhooks:
- upstream: {url: http://127.0.0.1:5000}
  deadline: 3s
  limits: {maxQueueWait: 5s}
#> f.yaml:4:26: webhooks[0].limits.maxQueueWait (5s) is longer than the deadline (3s); lower it or raise the deadline
