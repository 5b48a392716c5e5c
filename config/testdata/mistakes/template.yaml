webhooks:
- upstream: {url: http://127.0.0.1:5000}
  name: {{ name }}
#> f.yaml:3:3: webhooks[0].name is keys and values; give a single value, in quotes if it starts with [ or {
