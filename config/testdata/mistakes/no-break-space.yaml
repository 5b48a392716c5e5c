apiVersion: breakwater/v1
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:2:9: not valid YAML: mapping values are not allowed in this context; line 1 has a no-break space, as text copied from a web page may; type a plain one
