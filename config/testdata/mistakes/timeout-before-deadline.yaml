webhooks:
- upstream:
    url: https://127.0.0.1:5000
    timeout: 1s
  deadline: 3s
#> f.yaml:4:14: webhooks[0].upstream.timeout (1s) is shorter than the deadline (3s), so calls would be dropped while callers still wait; raise it or lower the deadline
