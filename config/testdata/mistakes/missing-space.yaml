webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits: {maxConcurrent:13}
#> f.yaml:3:12: webhooks[0].limits.maxConcurrent:13 is not a known key; write "maxConcurrent: " with the colon and a space, and indent any keys below it
