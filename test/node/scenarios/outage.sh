# A known user stays in through a webhook outage and a kill of the container. A reboot follows.
. /mnt/scenarios/lib/all.sh

# One user for each trial, so that kube-apiserver's own cache answers none of them.
for user in alice bob carol; do
	check "$user gets in while the webhook is well" gets_in "$user"
done

begin_outage
say "The allows go stale after a minute."
sleep 65
check "a known user stays in through the outage" gets_in alice
check "that was a stale answer" test "$(reviews stale_allow)" -ge 1
check "an unknown user is kept out" is_kept_out stranger

pid=$(breakwater_pid)
kill -KILL "$pid"
await has_ended "$pid"
eventually "the kubelet starts the container again" breakwater_is_ready
check "a known user stays in after the kill" gets_in bob
check "an unknown user is still kept out" is_kept_out stranger

# A copy, since /mnt is unmounted first.
cp /mnt/scenarios/time-stop.sh .
systemd-run -q --unit time-stop -p DefaultDependencies=no bash /root/time-stop.sh
await test -f timing
