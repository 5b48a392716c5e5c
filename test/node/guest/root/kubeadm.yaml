apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 10.0.2.15
nodeRegistration:
  imagePullPolicy: Never
  taints: []
  kubeletExtraArgs:
  - {name: housekeeping-interval, value: 60s}
timeouts:
  controlPlaneComponentHealthCheck: 15m
  kubernetesAPICall: 5m
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: KUBERNETES_VERSION
imageRepository: localhost
etcd:
  external:
    endpoints: ["http://127.0.0.1:2379"]
apiServer:
  extraArgs:
  - {name: authentication-token-webhook-config-file, value: /etc/kubernetes/authn-webhook.yaml}
  extraVolumes:
  - name: authn-webhook
    hostPath: /etc/kubernetes/authn-webhook.yaml
    mountPath: /etc/kubernetes/authn-webhook.yaml
    readOnly: true
    pathType: File
# One emulated CPU can miss a lease's renewal.
controllerManager:
  extraArgs:
  - {name: leader-elect, value: "false"}
scheduler:
  extraArgs:
  - {name: leader-elect, value: "false"}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# How soon a changed ConfigMap reaches a pod.
syncFrequency: 20s
