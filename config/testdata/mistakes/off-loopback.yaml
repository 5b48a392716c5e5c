listen: {address: 0.0.0.0:9440}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:19: listen.address (0.0.0.0:9440) is not loopback, so tokens would cross the network in the clear; set listen.tls, or listen.insecure
