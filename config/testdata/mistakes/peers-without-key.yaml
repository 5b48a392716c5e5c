webhooks:
- upstream:
    url: https://127.0.0.1:5000
peers: {address: 10.0.0.1:9442}
#> f.yaml:4:1: peers has no keyFile, so anyone who reaches the port could plant allows; make one with: head -c 32 /dev/urandom | base64
