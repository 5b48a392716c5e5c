webhooks:
- upstream: http://127.0.0.1:5000
#> f.yaml:2:13: webhooks[0].upstream is a single value; it takes the keys url, kubeconfig, tls, replicas, identity, attempts, timeout, denyStatuses
