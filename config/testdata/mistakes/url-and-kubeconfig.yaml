webhooks:
- upstream:
    url: https://127.0.0.1:5000
    kubeconfig: webhook.yaml
#> f.yaml:4:17: webhooks[0].upstream.kubeconfig and url are both given; keep one
