SECRET-token-in-the-wrong-file
#> f.yaml:1:1: the file holds a single value, not keys and values; the least it needs is webhooks: [{upstream: {url: URL}}]
