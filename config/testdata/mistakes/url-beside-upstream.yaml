webhooks:
- upstream:
  url: http://127.0.0.1:5000
#> f.yaml:3:3: webhooks[0].url is not a known key; it belongs under webhooks[].upstream
