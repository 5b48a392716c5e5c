listen:
  tls: {certFile: tls.crt}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:2:19: listen.tls.certFile has no keyFile beside it; give both
