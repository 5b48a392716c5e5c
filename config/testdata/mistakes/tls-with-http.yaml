webhooks:
- upstream:
    url: http://127.0.0.1:5000
    tls: {caFile: ca.crt}
#> f.yaml:4:5: webhooks[0].upstream.tls has no effect on an http url; use https, or remove it
