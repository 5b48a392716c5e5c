webhooks:
- upstream: {url: http://127.0.0.1:5000}
  name: a
- {name: a, path: /b, upstream: {url: http://127.0.0.1:5001}}
#> f.yaml:4:10: webhooks[1].name (a) is also the name of webhooks[0]; give each its own
