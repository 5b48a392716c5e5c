listen: {insecure: true}
webhooks:
- upstream:
    url: https://127.0.0.1:5000
    tls: {certFile: a.crt, keyFile: a.key}
#> f.yaml:5:21: webhooks[0].upstream.tls.certFile is lent to anyone who can reach the listener, as listen.insecure allows; set listen.tls.clientCAFile
