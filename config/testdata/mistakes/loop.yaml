webhooks:
- upstream:
    url: http://localhost:9440
#> f.yaml:3:10: webhooks[0].upstream.url points at Breakwater's own listen.address (127.0.0.1:9440), so reviews would loop; name the real webhook, or listen on another port
