webhooks:
- upstream:
    url: https://127.0.0.1:5000
    denyStatuses: [401, 429]
#> f.yaml:4:25: webhooks[0].upstream.denyStatuses[1] (429) means the webhook is overloaded, and as a denial it would lock valid users out; remove it
