# What the scenarios share. They run in the guest, and end at the first command that fails.
set -euo pipefail
export KUBECONFIG=/etc/kubernetes/admin.conf
cd /root

config=/etc/breakwater/proxy/breakwater.yaml
manifests=/etc/kubernetes/manifests
login_path=/apis/authentication.k8s.io/v1/selfsubjectreviews
login_body='{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}'

. /mnt/scenarios/lib/checks.sh
. /mnt/scenarios/lib/node.sh
. /mnt/scenarios/lib/steps.sh
