# An upgrade of the static pod from the last release, in an outage, keeps every stale allow.
. /mnt/scenarios/lib/all.sh

say "The last release is rolled out as its docs said, with a hand edit of kube-apiserver's manifest."
install_breakwater old
breakwater init --from-kubeconfig /etc/kubernetes/authn-webhook.yaml --out /etc/breakwater --state-dir /var/lib/breakwater >/dev/null
sed -i 's/mode: observe/mode: enforce/' "$config"
cp /etc/breakwater/breakwater-pod.yaml "$manifests/"
cp /etc/breakwater/breakwater-refresh.{service,timer} /etc/systemd/system/
systemctl enable --now breakwater-refresh.timer
await breakwater_is_ready
cp "$manifests/kube-apiserver.yaml" /etc/breakwater/kube-apiserver.before
sed -e 's#\(token-webhook-config-file\)=.*#\1=/etc/breakwater/apiserver/webhook.kubeconfig\n    - --authentication-token-webhook-cache-ttl=30s#' \
	-e '/^    volumeMounts:/a\    - {name: breakwater, mountPath: /etc/breakwater/apiserver, readOnly: true}' \
	-e '/^  volumes:/a\  - {name: breakwater, hostPath: {path: /etc/breakwater/apiserver, type: Directory}}' \
	"$manifests/kube-apiserver.yaml" >edited.yaml
replace_apiserver cp edited.yaml "$manifests/kube-apiserver.yaml"

all_get_in() {
	local user
	for user in user-{1..20}; do gets_in "$user" || return; done
}
check "20 users get in through the last release" all_get_in
begin_outage
start_load -path "$login_path" -body "$login_body" -token good-user-1

say "The upgrade of docs/install.md."
install_breakwater new
breakwater init --out /etc/breakwater
mv "$manifests/kube-apiserver.yaml" /etc/kubernetes/
await not pgrep -x kube-apiserver
cp /etc/breakwater/breakwater-pod.yaml "$manifests/"
eventually "the new version answers" prints '"version": *"new"' status -o json
mv /etc/kubernetes/kube-apiserver.yaml "$manifests/"
await apiserver_is_ready

# With no answer, a client moves to another node. A starting kube-apiserver may
# say 403 or 429 before it has read its roles.
stop_load "a known user never gets a 401" '201|000|403|429'
check "all 20 stay in after the upgrade" all_get_in
check "each had a stale answer" test "$(reviews stale_allow)" -ge 20
check "an unknown user is kept out" is_kept_out stranger

end_outage
eventually "new users get in once the webhook is back" new_user_gets_in
check "doctor passes" breakwater doctor --config "$config"
