webhooks:
- upstream: {url: http://127.0.0.1:5000}
  name: my webhook
#> f.yaml:3:9: webhooks[0].name (my webhook) cannot label metrics; use up to 63 ASCII letters, digits, '.', '_' or '-', starting with a letter or digit
