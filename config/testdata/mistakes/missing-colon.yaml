webhooks:
- upstream: {url: http://127.0.0.1:5000}
  mode observe
  deadline: 3s
#> f.yaml:3:3: not valid YAML: could not find expected ':'; look for a missing colon, quote or bracket from here on
