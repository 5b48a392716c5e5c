webhooks:
- name: legacy
#> f.yaml:2:3: webhooks[0].upstream names no webhook; give it a url or a kubeconfig
