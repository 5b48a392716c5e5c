# The way back from the static pod, by init's own steps.
. /mnt/scenarios/lib/all.sh

pid=$(breakwater_pid)
follow 'The way back'
await has_ended "$pid"
check "a new user gets in with Breakwater gone" new_user_gets_in
flags_of() { grep -e '- --' "$1" | sort; }
check "kube-apiserver has its first flags" diff <(flags_of original.yaml) <(flags_of "$manifests/kube-apiserver.yaml")
check "its manifest does not name Breakwater" not grep -i breakwater "$manifests/kube-apiserver.yaml"
