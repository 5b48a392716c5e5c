webhooks:
- upstream:
    url: https://127.0.0.1:5000
listen:
  tls:
    certFile: a
    keyFile: b
    cipherSuites: [TLS_RSA_WITH_RC4_128_SHA]
#> f.yaml:8:20: listen.tls.cipherSuites[0] (TLS_RSA_WITH_RC4_128_SHA) has known weaknesses; remove it
