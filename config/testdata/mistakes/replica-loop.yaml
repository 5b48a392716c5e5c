webhooks:
- upstream:
    url: https://127.0.0.1:5000
    replicas: [127.0.0.1:9440]
#> f.yaml:4:16: webhooks[0].upstream.replicas[0] (127.0.0.1:9440) is Breakwater's own listen.address, so reviews would loop; name the real webhook
