apiVersion: v1
kind: Config
clusters: []
users: [{user: {token: SECRET}}]
#> f.yaml:1:1: this is a kubeconfig, not a Breakwater config; name it in upstream.kubeconfig, or pass it to serve --upstream-kubeconfig
