webhooks:
- upstream: {url: http://127.0.0.1:5000}
  refuse:
  - issuer: a
    prefix: b
#> f.yaml:4:5: webhooks[0].refuse[0] has more than one of issuer, prefix, user and tokenSHA256; make them separate rules, each starting with "- "
