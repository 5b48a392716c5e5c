webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: &a {<<: *a}
#> f.yaml:3:19: webhooks[0].limits.<< merges itself, or more than 8 deep; write the keys out
