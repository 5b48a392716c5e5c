listen: {address: 9440}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:19: listen.address is not host:port; write it like 127.0.0.1:9440 or "[::1]:9440", with no scheme
