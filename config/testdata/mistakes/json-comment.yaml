{
  // the old webhook
  "webhooks": [{"upstream": {"url": "http://127.0.0.1:5000"}}]
}
#> f.yaml:1:1: webhooks names no webhook; the least it needs is webhooks: [{upstream: {url: URL}}]
#> f.yaml:2:3: // the old webhook \"webhooks\" is not a known key; the keys here are apiVersion, listen, admin, log, shutdown, state, audit, peers, webhooks
