webhooks:
- upstream: {url: http://127.0.0.1:5000}
  name: "legacy
  mode: observe
#> f.yaml:3:9: not valid YAML: found unexpected end of stream; look for a missing colon, quote or bracket from here on
