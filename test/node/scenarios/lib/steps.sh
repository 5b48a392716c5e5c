# The rollout, by the commands that `breakwater init` prints.

# follow HEADING runs the commands of the step in STEPS.txt whose first line matches.
# It waits where the text between them says to.
follow() {
	local commands command
	mapfile -t commands < <(awk -v heading="$1" '/^[^ ]/ {inside = $0 ~ heading} inside && sub(/^     /, "")' /etc/breakwater/STEPS.txt)
	((${#commands[@]})) || fail "STEPS.txt has no commands under: $1"
	for command in "${commands[@]}"; do
		say "\$ $command"
		case $command in
		'breakwater status '*) await eval "$command" ;;
		"cp "*" $manifests/kube-apiserver.yaml") replace_apiserver eval "$command" ;;
		*) eval "$command" ;;
		esac
	done
	echo "ok init's step works: $1"
}

# write_config MODE writes the config of docs/rollout.md, as it would be kept in Git.
# Its allows last an hour, so that a slow reboot cannot outlast them.
write_config() {
	(umask 077 && echo good-canary >/etc/kubernetes/canary.token)
	cat >breakwater.yaml <<-END
		apiVersion: breakwater/v1
		webhooks:
		- name: webhook
		  mode: $1
		  upstream: {kubeconfig: /etc/kubernetes/authn-webhook.yaml}
		  canary: {tokenFile: /etc/kubernetes/canary.token}
		  cache: {staleFor: 1h}
	END
}
