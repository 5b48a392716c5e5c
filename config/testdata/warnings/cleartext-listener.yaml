listen: {address: 0.0.0.0:9440, insecure: true}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:43: listen.insecure lets tokens cross the network to 0.0.0.0:9440 in the clear; set listen.tls
