webhooks:
- upstream:
    url: https://admin:SECRET@127.0.0.1:5000
#> f.yaml:3:10: webhooks[0].upstream.url holds a user name or password; put credentials in a kubeconfig and name that instead
