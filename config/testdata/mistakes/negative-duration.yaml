webhooks:
- upstream: {url: http://127.0.0.1:5000}
  cache: {allowTTL: -1s}
#> f.yaml:3:21: webhooks[0].cache.allowTTL (-1s) is out of range; use 0s to 168h
