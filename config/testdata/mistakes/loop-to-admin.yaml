webhooks:
- upstream:
    url: http://127.0.0.1:9441
#> f.yaml:3:10: webhooks[0].upstream.url points at Breakwater's own admin.address (127.0.0.1:9441); name the real webhook, or move that to another port
