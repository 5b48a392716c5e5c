{
  // was: legacy
  "webhooks": [{"upstream": {"url": "http://127.0.0.1:5000"}}]
}
#> f.yaml:3:13: not valid YAML: did not find expected ',' or '}'; start a comment with #, not //
