webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {maxConcurrent: 0}
#> f.yaml:3:27: webhooks[0].limits.maxConcurrent (0) is out of range; use a whole number from 1 to 8192, or use auto
