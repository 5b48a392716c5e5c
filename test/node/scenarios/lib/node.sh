# Questions about the node, and things to do to it.

# answer_to USER prints kube-apiserver's status code for that user's token.
answer_to() {
	curl -s -m 60 -o /dev/null -w '%{http_code}' --cacert /etc/kubernetes/pki/ca.crt -H "Authorization: Bearer good-$1" \
		-H 'Content-Type: application/json' -d "$login_body" "https://node:6443$login_path"
}
gets_in() { prints '^201$' answer_to "$1"; }
is_kept_out() { prints '^401$' answer_to "$1"; }
new_user_gets_in() { gets_in "new-$RANDOM$RANDOM"; }

begin_outage() { touch /var/lib/webhook-outage; }
end_outage() { rm /var/lib/webhook-outage; }

status() { breakwater status --config "$config" "$@"; }
breakwater_pid() { pgrep -f "breakwater serve --config=$config"; }
breakwater_is_ready() { curl -sf -m 10 -o /dev/null http://127.0.0.1:9441/readyz; }
apiserver_is_ready() { curl -sf -m 10 -o /dev/null --cacert /etc/kubernetes/pki/ca.crt https://node:6443/readyz; }
has_ended() { [[ ! -d /proc/$1 ]]; }

# reviews OUTCOME [POD_IP] prints how many reviews the node's Breakwater, or a sidecar, has ended that way.
reviews() {
	curl -sf "http://${2:-127.0.0.1}:9441/metrics" |
		awk -v label="outcome=\"$1\"" '/^breakwater_reviews_total/ && index($0, label) {sum += $NF} END {print sum + 0}'
}

# install_breakwater old|new follows docs/install.md.
install_breakwater() {
	install "/mnt/$1/breakwater" /usr/local/bin/breakwater
	ctr -n k8s.io images import "/mnt/$1/image.tar" >/dev/null
	ctr -n k8s.io images label "localhost/breakwater:$1" io.cri-containerd.pinned=pinned >/dev/null
}

# replace_apiserver COMMAND... runs a command that changes its manifest, and waits for the new one.
replace_apiserver() {
	local old
	old=$(pgrep -x kube-apiserver)
	"$@"
	await has_ended "$old"
	await apiserver_is_ready
}
