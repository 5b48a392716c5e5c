webhooks:
- upstream:
    url: https://127.0.0.1:5000
listen:
  tls:
    certFile: a
    keyFile: b
    clientNames: [a]
#> f.yaml:8:5: listen.tls.clientNames proves nothing unless a CA vouches for the name; add clientCAFile
