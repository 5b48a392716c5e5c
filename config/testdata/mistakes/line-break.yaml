webhooks:
- upstream: {url: http://127.0.0.1:5000}
  canary:
    tokenFile: |
      SECRET
#> f.yaml:4:16: webhooks[0].canary.tokenFile has a line break, an invisible character or a space at one end; type it again on one line
