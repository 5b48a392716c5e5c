webhooks:
- upstream:
    url: https://127.0.0.1:5000
    tls: {keyFile: a.key}
#> f.yaml:4:20: webhooks[0].upstream.tls.keyFile has no certFile beside it; give both
