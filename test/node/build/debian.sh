#!/usr/bin/env bash
# Installs the guest's Debian into a folder, once. It starts none of it on this machine.
set -euo pipefail
. "$(dirname "$0")/../host.sh"

packages=systemd,systemd-sysv,dbus,udev,kmod,linux-image-cloud-amd64,initramfs-tools,openssh-server
packages+=,containerd,runc,containernetworking-plugins,iptables,iproute2,conntrack,procps
packages+=,ca-certificates,curl,openssl,etcd-server

debian=$NODE_DIR/debian
[[ -f $debian.packages && $(<"$debian.packages") == "$packages" ]] && exit
rm -rf --one-file-system "$debian" "$debian.packages"
# In a namespace of its own, no mount outlives an interrupted run.
unshare --mount debootstrap --variant=minbase --include="$packages" trixie "$debian" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
rm -f "$debian"/var/cache/apt/archives/*.deb
echo "$packages" >"$debian.packages"
