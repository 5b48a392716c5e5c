webhooks:
- upstream: {url: http://127.0.0.1:5000}
  canary: {password: SECRET}
#> f.yaml:3:12: webhooks[0].canary.password is not a known key; the keys here are tokenFile
