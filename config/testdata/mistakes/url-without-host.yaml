webhooks:
- upstream:
    url: https:///authenticate
#> f.yaml:3:10: webhooks[0].upstream.url is not a URL with a valid host and port; write it like https://127.0.0.1:5000/authenticate
