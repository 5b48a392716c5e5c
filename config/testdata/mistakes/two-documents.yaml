webhooks:
- upstream: {url: http://127.0.0.1:5000}
---
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:4:1: a second YAML document starts here; keep one, with every webhook in its webhooks list
