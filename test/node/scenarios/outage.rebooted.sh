# The node has rebooted, and the webhook is still out.
. /mnt/scenarios/lib/all.sh

# A limit on time, since the wait that it guards against was a timer of 60 s.
stop_took=$(<stop_took)
check "the reboot waited ${stop_took} s for Breakwater" test "$stop_took" -lt 30

eventually "the pod starts after a reboot" breakwater_is_ready
await apiserver_is_ready
check "a known user stays in after the reboot" gets_in carol
check "an unknown user is still kept out" is_kept_out stranger
check "the timer runs" systemctl -q is-active breakwater-refresh.timer

end_outage
eventually "new users get in once the webhook is back" new_user_gets_in
