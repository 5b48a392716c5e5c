webhooks:
- upstream: {url: http://127.0.0.1:5000}
  deadline: 3
#> f.yaml:3:13: webhooks[0].deadline (3) has no unit; write 3s for seconds, 3ms for milliseconds or 3m for minutes, or use auto
