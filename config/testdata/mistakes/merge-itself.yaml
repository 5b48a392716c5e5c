webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: &a {<<: *a}
#> f.yaml:3:19: the file cannot be read: its aliases stand for more than 32 MiB, or for themselves; write the values out
