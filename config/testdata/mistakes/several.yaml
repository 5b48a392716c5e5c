log: {level: verbose}
webhooks:
- upstream: {url: ftp://127.0.0.1}
  deadline: 3
  cahce: {}
#> f.yaml:1:14: log.level (verbose) is not known; use debug, info, warn or error
#> f.yaml:3:19: webhooks[0].upstream.url does not start with https:// or http://; write it like https://127.0.0.1:5000/authenticate
#> f.yaml:4:13: webhooks[0].deadline (3) has no unit; write 3s for seconds, 3ms for milliseconds or 3m for minutes, or use auto
#> f.yaml:5:3: webhooks[0].cahce is not a known key; did you mean cache?
