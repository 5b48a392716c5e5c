webhooks:
- upstream: {url: http://127.0.0.1:5000}
  cache: {staleFor: 8760h}
#> f.yaml:3:21: webhooks[0].cache.staleFor (8760h) is out of range; use 0s to 168h
