webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: *shared
#> f.yaml:3:11: not valid YAML: unknown anchor 'shared' referenced; define it with & further up, or quote a value that starts with *
