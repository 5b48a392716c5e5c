log: {level: info}
#> f.yaml:1:1: webhooks names no webhook; the least it needs is webhooks: [{upstream: {url: URL}}]
