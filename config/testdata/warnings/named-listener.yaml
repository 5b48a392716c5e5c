admin: {address: node1.example:9441}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:18: admin.address (node1.example:9441) is a name, so Breakwater cannot start while DNS is down; use an IP address
