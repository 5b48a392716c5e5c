state: {dir: state}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
  cache: {staleFor: 0s}
  canary: {tokenFile: canary}
#> f.yaml:1:14: state.dir can answer nobody: restored allows are only ever used stale, and every staleFor is 0s; raise one, or remove it
#> f.yaml:5:23: webhooks[0].canary.tokenFile can keep nobody in while cache.staleFor is 0s; raise that
