admin: {address: 0.0.0.0:9440}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:18: admin.address has the same port as listen.address (9440); give each its own
