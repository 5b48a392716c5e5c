webhooks:
- upstream: {url: http://127.0.0.1:5000}
	deadline: 3s
#> f.yaml:3:1: not valid YAML: found character that cannot start any token; indent with spaces, not tabs
