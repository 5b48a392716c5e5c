#> f.yaml:1:1: the file has no settings; the least it needs is webhooks: [{upstream: {url: URL}}]
