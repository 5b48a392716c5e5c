webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {<<: 13}
#> f.yaml:3:16: webhooks[0].limits.<< merges a single value; name an anchor on keys and values
