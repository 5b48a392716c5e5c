webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: &a {<<: [*a, *a, *a, *a, *a, *a, *a, *a, *a]}
#> f.yaml:3:24: the file expands to more than 200000 values; use fewer aliases
