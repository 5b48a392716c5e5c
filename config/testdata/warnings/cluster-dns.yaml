webhooks:
- upstream:
    url: https://auth.kube-system.svc
#> f.yaml:3:10: webhooks[0].upstream.url needs cluster DNS, which a control-plane host lacks and which fails with the API; use an IP address with tls.serverName
