webhooks:
- upstream:
    url: https://127.0.0.1:5000
    denyStatuses:
#> f.yaml:4:5: webhooks[0].upstream.denyStatuses has no value; write [] for none, or remove the key for the default
