webhooks:
- upstream: {url: http://127.0.0.1:5000}
  cache: {staleFor: 1d}
#> f.yaml:3:21: webhooks[0].cache.staleFor (1d) is not a duration; write it like 300ms, 10s, 1m30s or 24h
