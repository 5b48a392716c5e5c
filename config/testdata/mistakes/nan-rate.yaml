webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {maxPerSecond: .nan}
#> f.yaml:3:26: webhooks[0].limits.maxPerSecond (.nan) is not a plain number; write digits with no unit, separator or leading zero
