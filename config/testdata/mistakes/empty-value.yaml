listen:
  tls:
    certFile: a
    keyFile: b
    clientCAFile:
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:5:5: listen.tls.clientCAFile has no value; give one or remove the key
