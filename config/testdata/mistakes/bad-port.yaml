admin: {address: 127.0.0.1:99999}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:18: admin.address has no valid port; use a number up to 65535
