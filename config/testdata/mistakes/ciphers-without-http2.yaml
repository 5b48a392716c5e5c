webhooks:
- upstream:
    url: https://127.0.0.1:5000
listen:
  tls:
    certFile: a
    keyFile: b
    cipherSuites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]
#> f.yaml:8:5: listen.tls.cipherSuites lacks a suite that HTTP/2 requires; add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 or TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, or set listen.http2 to false
