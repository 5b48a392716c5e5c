webhooks:
- upstraem: {url: http://127.0.0.1:5000}
#> f.yaml:2:3: webhooks[0].upstraem is not a known key; did you mean upstream?
