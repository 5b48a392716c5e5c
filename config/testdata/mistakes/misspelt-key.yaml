webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {maxConcurent: 13}
#> f.yaml:3:12: webhooks[0].limits.maxConcurent is not a known key; did you mean maxConcurrent?
