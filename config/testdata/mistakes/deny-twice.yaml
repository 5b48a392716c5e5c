webhooks:
- upstream:
    url: https://127.0.0.1:5000
    denyStatuses: [401, 401]
#> f.yaml:4:25: webhooks[0].upstream.denyStatuses[1] (401) is listed twice; keep one
