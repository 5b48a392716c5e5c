webhooks:
- upstream: {url: http://127.0.0.1:5000}
  deadline: 45s
#> f.yaml:3:13: webhooks[0].deadline (45s) is not under the 30s that kube-apiserver waits, so the caller's own time-out will apply; lower it
