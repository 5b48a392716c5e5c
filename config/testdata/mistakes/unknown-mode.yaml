webhooks:
- upstream: {url: http://127.0.0.1:5000}
  mode: dryRun
#> f.yaml:3:9: webhooks[0].mode (dryRun) is not known; use enforce or observe
