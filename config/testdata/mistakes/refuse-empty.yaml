webhooks:
- upstream: {url: http://127.0.0.1:5000}
  refuse: [{}]
#> f.yaml:3:12: webhooks[0].refuse[0] is empty; give it an issuer, a prefix, a user or a tokenSHA256
