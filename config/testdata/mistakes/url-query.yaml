webhooks:
- upstream:
    url: https://127.0.0.1:5000/?key=SECRET
#> f.yaml:3:10: webhooks[0].upstream.url has a query or fragment, which kube-apiserver would not send either; remove it
