webhooks:
- upstream:
    url: https://127.0.0.1:5000
    replicas: [10.0.0.1]
#> f.yaml:4:16: webhooks[0].upstream.replicas[0] is not host:port; write it like 127.0.0.1:9440 or "[::1]:9440", with no scheme
