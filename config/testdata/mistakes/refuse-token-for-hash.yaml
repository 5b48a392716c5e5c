webhooks:
- upstream:
    url: https://127.0.0.1:5000
  refuse: [{tokenSHA256: SECRET}]
#> f.yaml:4:26: webhooks[0].refuse[0].tokenSHA256 is not 64 hexadecimal digits; make it with: printf %s "$TOKEN" | sha256sum
