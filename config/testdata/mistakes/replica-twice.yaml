webhooks:
- upstream:
    url: https://127.0.0.1:5000
    replicas: [10.0.0.1:5000, 10.0.0.1:5000]
#> f.yaml:4:31: webhooks[0].upstream.replicas[1] (10.0.0.1:5000) is listed twice; keep one
