webhooks:
- upstream: {url: http://127.0.0.1:5000}
  cache: {allowTTL: 24h, denyTTL: 2h}
  authorization: {allowTTL: 2h}
#> f.yaml:3:21: webhooks[0].cache.allowTTL (24h) lets a revoked token work that long while the webhook is healthy; to ride out outages, raise staleFor instead
#> f.yaml:3:35: webhooks[0].cache.denyTTL (2h) locks a user out that long after one wrong denial; lower it
#> f.yaml:4:29: webhooks[0].authorization.allowTTL (2h) keeps a withdrawn permission that long while the webhook is healthy; lower it
