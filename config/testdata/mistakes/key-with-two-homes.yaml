webhooks:
- upstream: {url: http://127.0.0.1:5000}
  staleFor: 5m
#> f.yaml:3:3: webhooks[0].staleFor is not a known key; it belongs under webhooks[].cache or webhooks[].authorization
