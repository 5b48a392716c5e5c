webhooks:
- upstream: {url: http://127.0.0.1:5000}
  maxConcurrent: 13
#> f.yaml:3:3: webhooks[0].maxConcurrent is not a known key; it belongs under webhooks[].limits
