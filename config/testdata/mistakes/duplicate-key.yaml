webhooks:
- upstream: {url: http://127.0.0.1:5000}
  deadline: 1s
  deadline: 2s
#> f.yaml:4:3: webhooks[0].deadline is given twice, first on line 3; keep one
