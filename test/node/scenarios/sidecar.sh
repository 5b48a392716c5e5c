# An injected sidecar behind a real Service: its install, a reload and a rolling restart, under load.
. /mnt/scenarios/lib/all.sh

sidecar_config=/etc/breakwater/config/breakwater.yaml
inject() { breakwater inject --service checker --image localhost/breakwater:new "$@" </mnt/scenarios/checker.yaml | kubectl apply -f -; }
in_sidecar() { kubectl exec "$1" -c breakwater -- breakwater "${@:2}" --config "$sidecar_config"; }
create() { kubectl -n guarded create configmap "$1" --dry-run=server; }
sidecar_pids() { pgrep -f "breakwater serve.*$sidecar_config"; }
sidecar_reviews() { reviews forwarded "$(kubectl get pods -l app=checker -o 'jsonpath={.items[*].status.podIP}')"; }
start_reviews() {
	start_load -path '/api/v1/namespaces/guarded/configmaps?dryRun=All' -body '{"metadata":{"name":"allowed"}}' -token good-load
}
await_rollout() {
	kubectl rollout status deployment/checker --timeout=15m
	await has_one_pod
}
has_one_pod() { [[ $(pgrep -fc 'mock webhook --tls') == 1 && $(kubectl get pods -l app=checker -o name | wc -l) == 1 ]]; }

mv parked/* "$manifests/"
systemd-run -q --unit kube-proxy kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0
install_breakwater new
ctr -n k8s.io images import /mnt/mock.tar >/dev/null
kubectl create secret tls checker-tls --cert /etc/kubernetes/pki/webhook.crt --key /etc/kubernetes/pki/webhook.key
# The pod that the install replaces has no sidecar, so it must drain by itself. Every later webhook stops dead.
sed 's/tls.key]/tls.key, --drain=10s]/' /mnt/scenarios/checker.yaml | kubectl apply -f -
await_rollout
sed "s|CA_BUNDLE|$(base64 -w0 /etc/kubernetes/pki/webhook.crt)|" /mnt/scenarios/guarded.yaml | kubectl apply -f -
eventually "the webhook rejects an object with no sidecar" refuses 'denied the request' create forbidden

say "The first install."
start_reviews
inject
await_rollout
stop_load "no review fails during the install" 201
check "the webhook no longer drains by itself" not pgrep -f 'mock webhook .*--drain'
check "doctor passes in the sidecar" in_sidecar deployment/checker doctor --review admission --path /validate
check "the sidecar saw reviews" test "$(sidecar_reviews)" -ge 10

say "A reload."
pids=$(sidecar_pids)
start_reviews
inject --mode enforce
await grep -q reloaded /var/log/pods/default_checker-*/breakwater/*.log
check "the sidecar enforces" prints '"mode": *"enforce"' in_sidecar deployment/checker status -o json
stop_load "no review fails during the reload" 201
check "it took no restart" test "$(sidecar_pids)" = "$pids"

say "A rolling restart."
start_reviews
kubectl rollout restart deployment/checker
await_rollout
stop_load "no review fails during the rolling restart" 201
check "the Service leads only to sidecars" prints '^9440$' kubectl get endpointslices -l kubernetes.io/service-name=checker -o 'jsonpath={.items[*].ports[*].port}'
check "the webhook's rejection comes through" refuses 'denied the request' create forbidden
