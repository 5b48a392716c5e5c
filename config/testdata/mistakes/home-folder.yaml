state: {dir: ~/state}
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:1:14: state.dir uses ~ or a variable, and neither is expanded; write the path out
