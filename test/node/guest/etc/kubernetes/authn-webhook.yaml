apiVersion: v1
kind: Config
current-context: webhook
contexts:
- name: webhook
  context: {cluster: webhook, user: kube-apiserver}
clusters:
- name: webhook
  cluster:
    server: https://127.0.0.1:5443/authenticate
    certificate-authority: /etc/kubernetes/pki/webhook.crt
users:
- name: kube-apiserver
  user: {}
