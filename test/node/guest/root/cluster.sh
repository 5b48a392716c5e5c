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

# kube-apiserver gives up if its start takes too long, so it gets the one CPU to itself.
# The scenario that needs the controller manager and the scheduler brings them back.
for phase in 'certs all' 'kubeconfig all' 'control-plane all'; do
	kubeadm init phase $phase --config /root/kubeadm.yaml
done
mkdir /root/parked
mv /etc/kubernetes/manifests/kube-{controller-manager,scheduler}.yaml /root/parked/
kubeadm init phase kubelet-start --config /root/kubeadm.yaml
timeout 20m bash -c 'until curl -sf -o /dev/null --cacert /etc/kubernetes/pki/ca.crt https://node:6443/readyz; do sleep 10; done'
kubeadm init phase upload-config all --config /root/kubeadm.yaml
export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl wait --for=create node/node --timeout=10m
kubectl wait --for=condition=Ready node/node --timeout=10m
