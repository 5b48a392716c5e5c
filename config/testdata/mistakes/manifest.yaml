apiVersion: v1
kind: ConfigMap
metadata: {name: breakwater}
#> f.yaml:1:1: this is a Kubernetes manifest, not a Breakwater config; pass the file that holds the webhooks list
