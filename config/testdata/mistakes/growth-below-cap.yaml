webhooks:
- upstream:
    url: https://127.0.0.1:5000
  limits: {maxConcurrent: 13, growTo: 8}
#> f.yaml:4:39: webhooks[0].limits.growTo (8) is below maxConcurrent (13), where the limit starts; raise it, or remove it for no growth
