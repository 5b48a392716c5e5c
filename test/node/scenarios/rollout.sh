# The kubeadm rollout, by init's own steps. It leaves the static pod enforcing.
. /mnt/scenarios/lib/all.sh

cp "$manifests/kube-apiserver.yaml" original.yaml
check "a user gets in before the rollout" gets_in first

install_breakwater new
write_config observe
breakwater init --config breakwater.yaml
follow 'start the pod'
follow 'Point kube-apiserver'
check "a user gets in through Breakwater" gets_in first
check "Breakwater saw the review" test "$(reviews forwarded)" -ge 1
eventually "the kubelet reports the pod ready" kubectl -n kube-system wait --for=condition=Ready pod/breakwater-node

pid=$(breakwater_pid)
write_config enforce
breakwater init --config breakwater.yaml
eventually "enforce mode applies" prints '"mode": *"enforce"' status -o json
check "it took no restart" test "$(breakwater_pid)" = "$pid"
check "a user gets in under enforce mode" gets_in second
check "purge reaches the pod from the node" breakwater purge --config "$config" --user second

say "The canary's token is renewed, and only the timer carries it over."
echo good-renewed >/etc/kubernetes/canary.token
eventually "the timer copies a renewed credential" grep -rq good-renewed /etc/breakwater/proxy

say "kubeadm writes the manifest afresh, as in an upgrade."
kubeadm init phase control-plane apiserver --dry-run --config <(sed '/^kind: InitConfiguration/a patches: {directory: /etc/breakwater/kubeadm-patches}' kubeadm.yaml)
last_flag() { grep -h webhook-config-file= /etc/kubernetes/tmp/*/kube-apiserver.yaml | tail -n 1; }
check "the patches keep Breakwater in the path" prints =/etc/breakwater/ last_flag
