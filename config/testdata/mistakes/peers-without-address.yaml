webhooks:
- upstream:
    url: https://127.0.0.1:5000
peers: {keyFile: k}
#> f.yaml:4:1: peers has no address; give this node's own, like 10.0.0.1:9442
