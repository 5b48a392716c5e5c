apiVersion: breakwater/v2
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:13: apiVersion (breakwater/v2) is not known; use breakwater/v1
