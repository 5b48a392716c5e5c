webhooks:
- upstream:
    url: https://127.0.0.1:5000
    tls: {certFile: a.crt, keyFile: a.key}
#> f.yaml:4:21: webhooks[0].upstream.tls.certFile would lend this certificate to anyone who can reach the listener; set listen.tls.clientCAFile, or listen.insecure
