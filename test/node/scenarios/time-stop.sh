# Usage: time-stop.sh PID
# Writes to /root/stop_took how many seconds a reboot waits for that process. A container
# gets its SIGTERM with every other leftover, as this script does, after the journal has closed.

trap 'began=$SECONDS' TERM
while [[ -d /proc/$1 ]]; do
	sleep 1
done
[[ -z $began ]] || echo $((SECONDS - began)) >/root/stop_took
sync
