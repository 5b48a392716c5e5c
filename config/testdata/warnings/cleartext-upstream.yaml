webhooks:
- upstream:
    url: http://10.0.0.2:5000
#> f.yaml:3:10: webhooks[0].upstream.url sends tokens to 10.0.0.2 in the clear; use https
