webhooks:
- upstream: {url: http://127.0.0.1:5000}
  cache: {allow_ttl: 5s}
#> f.yaml:3:11: webhooks[0].cache.allow_ttl is not a known key; did you mean allowTTL?
