shutdown: {timeout: 1s}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:21: shutdown.timeout (1s) is shorter than the deadline of default (3s), so a drain can cut reviews off; raise it
