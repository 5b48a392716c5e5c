webhooks:
- upstream:
    url: https://127.0.0.1:5000
  limits: {maxBodySize: 20MB}
#> f.yaml:4:25: webhooks[0].limits.maxBodySize (20MB) is not a size; write it like 20Mi or 1Gi, or use auto
