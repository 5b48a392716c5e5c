webhooks:
- upstream: {url: http://127.0.0.1:5000}
  path: authenticate
#> f.yaml:3:9: webhooks[0].path does not start with /; give a URL path, such as /authenticate
