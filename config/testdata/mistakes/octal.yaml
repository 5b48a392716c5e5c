webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {maxConcurrent: 010}
#> f.yaml:3:27: webhooks[0].limits.maxConcurrent (010) is not a plain number; write digits with no unit, separator or leading zero, or use auto
