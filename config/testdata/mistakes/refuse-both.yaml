webhooks:
- upstream: {url: http://127.0.0.1:5000}
  refuse:
  - issuer: a
    prefix: b
#> f.yaml:4:5: webhooks[0].refuse[0] has both an issuer and a prefix; make them two rules, each starting with "- "
