webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {maxPerSecond: 0}
#> f.yaml:3:26: webhooks[0].limits.maxPerSecond (0) is out of range; use 0.001 to 1000000, or remove the key for no limit
