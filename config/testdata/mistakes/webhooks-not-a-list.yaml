webhooks:
  upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:1: webhooks is keys and values, not a list; start each item with "- ", or put them in [ ]
