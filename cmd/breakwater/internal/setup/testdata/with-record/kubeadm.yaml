# `kubeadm upgrade` rewrites kube-apiserver's manifest from the kubeadm-config
# ConfigMap. Merge this into it once every control-plane node runs Breakwater,
# replacing any entries of the same name:
#   kubectl -n kube-system edit configmap kubeadm-config
# This form needs kubeadm 1.31 or later. Before that, extraArgs is a map of
# name to value, under kubeadm.k8s.io/v1beta3.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs:
  - name: authentication-token-webhook-config-file
    value: @DIR@/out/apiserver/webhook.kubeconfig
  - name: authentication-token-webhook-cache-ttl
    value: 30s
  extraVolumes:
  - name: breakwater
    hostPath: @DIR@/out/apiserver
    mountPath: @DIR@/out/apiserver
    readOnly: true
    pathType: Directory
