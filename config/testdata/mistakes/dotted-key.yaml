webhooks:
- upstream: {url: http://127.0.0.1:5000}
  limits.maxConcurrent: 13
#> f.yaml:3:3: webhooks[0].limits.maxConcurrent is not a known key; write "limits: " with the colon and a space, and indent any keys below it
