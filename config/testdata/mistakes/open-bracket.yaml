webhooks:
- upstream: {url: http://127.0.0.1:5000
  mode: observe
#> f.yaml:2:13: not valid YAML: did not find expected ',' or '}'; look for a missing colon, quote or bracket from here on
