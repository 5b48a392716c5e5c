webhooks:
- upstream: {url: http://127.0.0.1:5000}
  deadline: 3s
    mode: observe
#> f.yaml:4:9: not valid YAML: mapping values are not allowed in this context; check the indentation, quotes and brackets here and on the lines above
