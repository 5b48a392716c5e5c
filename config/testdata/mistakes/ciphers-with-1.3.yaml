webhooks:
- upstream:
    url: https://127.0.0.1:5000
listen:
  tls:
    certFile: a
    keyFile: b
    minVersion: 1.3
    cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]
#> f.yaml:9:5: listen.tls.cipherSuites has no effect with minVersion 1.3, whose suites are fixed; remove it
