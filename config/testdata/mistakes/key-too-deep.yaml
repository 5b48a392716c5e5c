webhooks:
- upstream: {url: http://127.0.0.1:5000}
  log: {level: debug}
#> f.yaml:3:3: webhooks[0].log is not a known key; it belongs at the top level
