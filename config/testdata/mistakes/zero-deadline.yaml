webhooks:
- upstream: {url: http://127.0.0.1:5000}
  deadline: 0s
#> f.yaml:3:13: webhooks[0].deadline (0s) is out of range; use 1ms to 1h, or use auto
