```yaml
webhooks:
- upstream: {url: http://127.0.0.1:5000}
```
#> f.yaml:1:1: not valid YAML: found character that cannot start any token; remove the Markdown fence that was pasted with it
