# Writes to /root/stop_took how many seconds Breakwater takes to stop: from when it turns
# unready until it has ended. It outlasts a shutdown's SIGTERM, which the journal may not.
. /mnt/scenarios/lib/all.sh
trap '' TERM
trap - EXIT

pid=$(breakwater_pid)
touch timing
while breakwater_is_ready; do sleep 1; done
began=$SECONDS
until has_ended "$pid"; do sleep 1; done
echo $((SECONDS - began)) >stop_took
sync
