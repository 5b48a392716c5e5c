webhooks:
- upstream:
    url: https://127.0.0.1:5000
    tls: {serverName: a.example:443}
#> f.yaml:4:23: webhooks[0].upstream.tls.serverName is not a host name; give the name in the webhook's certificate, with no scheme or port
