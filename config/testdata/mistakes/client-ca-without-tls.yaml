listen:
  tls: {clientCAFile: ca.crt}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:2:23: listen.tls.clientCAFile has no effect without TLS; add certFile and keyFile
