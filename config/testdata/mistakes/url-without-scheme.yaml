webhooks:
- upstream:
    url: 127.0.0.1:5000
#> f.yaml:3:10: webhooks[0].upstream.url does not start with https:// or http://; write it like https://127.0.0.1:5000/authenticate
