webhooks:
- upstream: {url: http://127.0.0.1:5000}
- upstream: {url: http://127.0.0.1:5001}
#> f.yaml:3:3: webhooks[1].path (/) is also the path of webhooks[0]; give each its own, and put it in that webhook's URL for kube-apiserver
