upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:1: upstream is not a known key; it belongs directly in an item of the webhooks list
