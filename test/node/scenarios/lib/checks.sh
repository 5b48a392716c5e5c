# Assertions. Each prints a line that begins with "ok", or ends the scenario.

say() { printf '## %(%T)T %s\n' -1 "$*"; }

fail() {
	echo "FAILED: $*"
	exit 1
}

# check CLAIM COMMAND...
check() {
	"${@:2}" || fail "$1"
	echo "ok $1"
}

# await COMMAND... repeats it until it succeeds. The limit bounds a hang, and is no speed target.
await() {
	local end=$((SECONDS + 600))
	until "$@" >/run/await.log 2>&1; do
		((SECONDS < end)) || fail "gave up waiting for: $* $(</run/await.log)"
		sleep 2
	done
}

# eventually CLAIM COMMAND...
eventually() {
	await "${@:2}"
	echo "ok $1"
}

not() { ! "$@"; }

# prints PATTERN COMMAND... succeeds if the command does, with a match in its output.
prints() {
	local output
	output=$("${@:2}" 2>&1) && grep -Eq -- "$1" <<<"$output" && return
	echo "$output"
	return 1
}

# refuses PATTERN COMMAND... succeeds if the command fails, with a match in its output.
refuses() {
	local output
	! output=$("${@:2}" 2>&1) && grep -E -- "$1" <<<"$output" && return
	echo "$output"
	return 1
}

# start_load FLAG... sends requests until stop_load. It returns once they are being answered.
start_load() {
	: >load.log
	/mnt/mock load "$@" >>load.log &
	load=$!
	more_load 10
}

# more_load COUNT waits for that many more requests to end.
more_load() { await load_has $(($(wc -l <load.log) + $1)); }
load_has() { (($(wc -l <load.log) >= $1)); }

# stop_load CLAIM STATUSES checks that each request's status matches the pattern.
stop_load() {
	more_load 10
	kill "$load"
	wait "$load"
	check "$1 ($(cut -c-3 load.log | sort | uniq -c | awk '{printf "%s%d x %s", comma, $1, $2; comma = ", "}'))" \
		not grep -Ev -m 20 "^($2) " load.log
}

explain_failure() {
	(($? == 0)) && return
	say "Breakwater's log ends:"
	{ journalctl -q -u breakwater -o cat -n 30; tail -n 30 /var/log/pods/*/breakwater/*.log; } 2>/dev/null | cut -c-400 || true
	say "The cluster's events end:"
	kubectl get events -A --sort-by .lastTimestamp --request-timeout 30s 2>&1 | tail -n 20 | cut -c-300 || true
	# The connection to the guest stays open while the load runs.
	[[ -z ${load:-} ]] || kill "$load" 2>/dev/null
}
trap explain_failure EXIT
