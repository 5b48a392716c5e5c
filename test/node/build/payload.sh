#!/usr/bin/env bash
# Makes the disk that the guest mounts at /mnt: this checkout's Breakwater as "new", the
# last release's as "old", the mock and the scenarios. It is made afresh for every run.
set -euo pipefail
. "$(dirname "$0")/../host.sh"

release=b4dabcb

# build_breakwater SOURCE VERSION follows docs/install.md.
build_breakwater() {
	make -s -C "$1" image VERSION="$2" DIST="$NODE_DIR/dist" CONTAINER_TOOL="${podman[*]}" >/dev/null
	mkdir -p "$payload/$2"
	cp "$NODE_DIR/dist/image/breakwater" "$payload/$2/"
	save_image "breakwater:$2" "$payload/$2/image.tar"
}

mkdir -p "$payload"
go -C "$here" build -o "$payload/mock" ./mock
image_of "$payload/mock" mock:guest '["mock"]' "$payload/mock.tar"
build_breakwater "$repository" new
if [[ ! -f $payload/old/$release ]]; then
	source=$NODE_DIR/source-$release
	mkdir -p "$source"
	git -C "$repository" archive "$release" | tar -x -C "$source"
	build_breakwater "$source" old
	rm -r "$source"
	touch "$payload/old/$release"
fi
rm -rf "$payload/scenarios"
cp -r "$here/scenarios" "$payload/"

# The size is fixed, since the saved guest remembers it.
rm -f "$NODE_DIR/payload.raw"
mke2fs -q -t ext4 -O ^has_journal -d "$payload" "$NODE_DIR/payload.raw" 512M
