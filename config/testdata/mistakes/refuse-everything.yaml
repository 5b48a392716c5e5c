webhooks:
- upstream: {url: http://127.0.0.1:5000}
  refuse: [{prefix: ""}]
#> f.yaml:3:21: webhooks[0].refuse[0].prefix has no value; give one or remove the key
