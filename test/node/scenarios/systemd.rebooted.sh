# The node has rebooted, which emptied /run.
. /mnt/scenarios/lib/all.sh

eventually "the service starts after a reboot" systemctl -q is-active breakwater.service
check "it has made its admin socket again" test -S /run/breakwater/admin.sock
await apiserver_is_ready
check "a new user gets in" new_user_gets_in
