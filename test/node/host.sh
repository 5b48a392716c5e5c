# What the scripts outside the guest share.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
repository=$(cd "$here/../.." && pwd)
NODE_DIR=$(realpath -m "${NODE_DIR:-$repository/.tools/node}")
NODE_SSH_PORT=${NODE_SSH_PORT:-22922}
payload=$NODE_DIR/payload
PATH=$PATH:/usr/sbin:$repository/.tools/env/bin
export NODE_DIR CGO_ENABLED=0

# A store of its own leaves the user's images alone. podman 4 refuses a runroot of over 50 characters.
runroot=/run/breakwater-node/$(sha256sum <<<"$NODE_DIR" | cut -c-12)
podman=(podman --root "$NODE_DIR/podman" --runroot "$runroot" --storage-driver vfs)

# save_image NAME FILE moves localhost/NAME from the store to an archive.
save_image() {
	rm -f "$2"
	"${podman[@]}" save --quiet --output "$2" "localhost/$1"
	"${podman[@]}" rmi "localhost/$1" >/dev/null
}

# image_of PROGRAM NAME ENTRYPOINT FILE makes an image of one program.
# It adds the loader, which conda-forge's builds ask for though they need no library.
image_of() {
	local layer=$NODE_DIR/layer
	rm -rf "$layer"
	install -D -t "$layer/usr/local/bin" "$1"
	install -D -t "$layer/lib64" /lib64/ld-linux-x86-64.so.2
	tar -C "$layer" -cf "$layer.tar" .
	"${podman[@]}" import --quiet --change "ENTRYPOINT $3" --change 'ENV PATH=/usr/local/bin' "$layer.tar" "localhost/$2" >/dev/null
	save_image "$2" "$4"
	rm -r "$layer" "$layer.tar"
}

# in_guest COMMAND... runs a command in the guest, as root.
in_guest() {
	ssh -F none -i "$NODE_DIR/key" -p "$NODE_SSH_PORT" -o BatchMode=yes -o IdentitiesOnly=yes -o LogLevel=ERROR \
		-o HostKeyAlias=guest -o UserKnownHostsFile="$NODE_DIR/known_hosts" \
		-o ConnectTimeout=20 -o ServerAliveInterval=30 root@127.0.0.1 "$@"
}

# start_guest [QEMU FLAG...] returns once the guest answers. Its only way in or out is the
# forwarded port. Its clock runs only while it does, so nothing in a saved guest expires.
start_guest() {
	rm -f "$NODE_DIR"/monitor.{in,out}
	mkfifo "$NODE_DIR"/monitor.{in,out}
	"${QEMU:-qemu-system-x86_64}" -accel tcg,tb-size=1024 -machine q35 -cpu Westmere,+rdrand -smp 1 -m 3072 -rtc clock=vm \
		-kernel "$NODE_DIR/vmlinuz" -initrd "$NODE_DIR/initrd" \
		-append 'root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off' \
		-drive "file=$NODE_DIR/disk.qcow2,if=virtio,cache=unsafe" \
		-drive "file=$NODE_DIR/payload.raw,if=virtio,format=raw,readonly=on" \
		-nic "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:$NODE_SSH_PORT-:22" \
		-device virtio-rng-pci -display none -serial "file:$NODE_DIR/console.log" \
		-monitor "pipe:$NODE_DIR/monitor" "$@" </dev/null &
	qemu=$!
	await_guest true
}

# await_guest COMMAND... waits until the command succeeds in the guest.
await_guest() {
	local end=$((SECONDS + 900))
	until in_guest "$@" </dev/null 2>/dev/null; do
		if ((SECONDS > end)) || ! kill -0 "$qemu" 2>/dev/null; then
			echo "The guest does not answer. See $NODE_DIR/console.log" >&2
			return 1
		fi
		sleep 2
	done
}

# save_guest NAME stops the guest, and keeps its disk and memory for `start_guest -loadvm NAME`.
save_guest() {
	in_guest '! mountpoint -q /mnt || umount /mnt; sync' </dev/null
	printf 'savevm %s\nquit\n' "$1" >"$NODE_DIR/monitor.in"
	wait "$qemu"
	qemu=
}

stop_guest() {
	[[ -n ${qemu:-} ]] || return 0
	kill "$qemu" 2>/dev/null || true
	wait "$qemu" || true
	qemu=
}
