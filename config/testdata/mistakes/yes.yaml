listen: {insecure: yes}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:20: listen.insecure (yes) is not known; use true or false
