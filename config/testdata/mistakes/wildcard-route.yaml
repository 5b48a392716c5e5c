webhooks:
- upstream: {url: http://127.0.0.1:5000}
  path: /auth/*
#> f.yaml:3:9: webhooks[0].path is not a plain path; it is matched as a prefix, so leave out wildcards, queries, escapes, spaces, .. and //
