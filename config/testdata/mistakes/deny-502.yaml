webhooks:
- upstream:
    url: https://127.0.0.1:5000
    denyStatuses: [502]
#> f.yaml:4:20: webhooks[0].upstream.denyStatuses[0] (502) is out of range; use a whole number from 400 to 500
