webhooks:
- upstream:
    kubeconfig: webhook.yaml
    tls: {caFile: ca.crt}
#> f.yaml:4:5: webhooks[0].upstream.tls has no effect beside a kubeconfig, which has its own TLS settings; remove it
