# The move from the static pod to the hardened unit, with peers on, and restarts under load.
. /mnt/scenarios/lib/all.sh

check "a user gets in through the pod" gets_in alice

say "The move to systemd, with the peers and the admin socket of docs/peers.md."
pid=$(breakwater_pid)
rm "$manifests/breakwater-pod.yaml"
await has_ended "$pid"
cat >>breakwater.yaml <<END
admin: {socket: /run/breakwater/admin.sock}
peers: {address: ":9442", join: ["10.0.2.15:9442"], keyFile: peers.key}
END
breakwater init --config breakwater.yaml --form systemd
follow 'Give each file'
follow 'start the service'
check "the service runs as its own user" prints '^breakwater$' ps -o user:20= -p "$(breakwater_pid)"
check "it has made its admin socket" test -S /run/breakwater/admin.sock

begin_outage
sleep 30 # kube-apiserver's own cache
check "the pod's allows are kept" gets_in alice
end_outage

say "A second instance joins. It is a plain process, on other ports."
cat >peer.yaml <<END
apiVersion: breakwater/v1
listen: {address: "127.0.0.1:9450"}
admin: {address: "127.0.0.1:9451"}
peers: {address: "10.0.2.15:9452", join: ["10.0.2.15:9442"], keyFile: /etc/breakwater/proxy/peers.key}
webhooks:
- {name: webhook, mode: enforce, upstream: {kubeconfig: /etc/kubernetes/authn-webhook.yaml}}
END
systemd-run -q --unit peer breakwater serve --config /root/peer.yaml
has_peer() { prints '9452.*connected' status --details; }
eventually "the peer is connected" has_peer

await new_user_gets_in
start_load -path "$login_path" -body "$login_body"
for _ in 1 2 3; do
	pid=$(breakwater_pid)
	systemctl restart breakwater.service
	check "the service restarts" test "$(breakwater_pid)" != "$pid"
	more_load 10
done
stop_load "no login fails across three restarts" 201
eventually "the peer is connected again" has_peer

say "A peers.address with no host needs netlink, and doctor knows it."
sed -i "s/address: '10.0.2.15:9442'/address: ':9442'/" "$config"
check "the address has no host" grep -q "address: ':9442'" "$config"
systemctl restart breakwater.service
eventually "the peer connects to an address with no host" has_peer
unit=/etc/systemd/system/breakwater.service
sed -i 's/ AF_NETLINK//' "$unit"
check "doctor fails a unit without AF_NETLINK" refuses AF_NETLINK breakwater doctor --config "$config"
cp /etc/breakwater/breakwater.service "$unit"

say "The unit can write only where init let it."
cp "$config" good.yaml
sed -i 's#/run/breakwater/#/run/elsewhere/#' "$config"
check "doctor fails a socket that the unit cannot make" refuses '/run/elsewhere' breakwater doctor --config "$config"
cp good.yaml "$config"

say "A reboot empties /run."
systemctl stop breakwater.service
rm -rf /run/breakwater
systemctl start breakwater.service
check "the unit makes its socket's folder again" test -S /run/breakwater/admin.sock
