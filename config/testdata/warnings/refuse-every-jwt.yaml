webhooks:
- upstream: {url: http://127.0.0.1:5000}
  refuse: [{prefix: eyJ}]
#> f.yaml:3:21: webhooks[0].refuse[0].prefix (eyJ) is how nearly every JWT starts; to refuse one source of them, use issuer
