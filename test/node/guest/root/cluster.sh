#!/usr/bin/env bash
# Makes the cluster that every scenario starts from: kube-apiserver calls the token webhook directly.
set -euo pipefail

for image in /root/images/*.tar; do
	ctr -n k8s.io images import "$image"
done
rm -r /root/images

# One certificate serves the token webhook on the node and the admission webhook in a pod.
mkdir -p /etc/kubernetes/pki
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 -subj /CN=webhook \
	-addext subjectAltName=IP:127.0.0.1,DNS:checker.default.svc \
	-keyout /etc/kubernetes/pki/webhook.key -out /etc/kubernetes/pki/webhook.crt
systemctl enable --now token-webhook
systemctl enable kubelet

kubeadm init --config /root/kubeadm.yaml --skip-token-print
export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl wait --for=condition=Ready node/node --timeout=10m
kubectl wait --for=create serviceaccount/default --timeout=10m

# Only the sidecar's scenario needs these two, and they take much of the one CPU.
mkdir /root/parked
mv /etc/kubernetes/manifests/kube-{controller-manager,scheduler}.yaml /root/parked/
while pgrep -x 'kube-controller|kube-scheduler' >/dev/null; do sleep 1; done
