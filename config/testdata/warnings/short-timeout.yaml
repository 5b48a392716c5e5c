webhooks:
- upstream:
    url: https://127.0.0.1:5000
    timeout: 2s
#> f.yaml:4:14: webhooks[0].upstream.timeout (2s) is no longer than the deadline, so slots are freed while the webhook may still be at work, and no late answer is kept; raise it past the webhook's slowest answer
