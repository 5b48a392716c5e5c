#!/usr/bin/env bash
# Makes the guest's disk from Debian, the Kubernetes programs on PATH and the files in ../guest.
set -euo pipefail
. "$(dirname "$0")/../host.sh"

root=$NODE_DIR/root
rm -rf "$root" "$NODE_DIR"/{key,key.pub,disk.raw}
cp -al "$NODE_DIR/debian" "$root"
cp -r --remove-destination "$here"/guest/* "$root/"
for program in kubelet kubeadm kubectl kube-proxy; do
	install "$(command -v "$program")" "$root/usr/local/bin/"
done
install "$payload/mock" "$root/usr/local/bin/"
version=$(kubeadm version -o short)
sed -i "s/KUBERNETES_VERSION/$version/" "$root/root/kubeadm.yaml"

ln -s /usr/lib/systemd/system/systemd-networkd.service "$root/etc/systemd/system/multi-user.target.wants/"
for timer in apt-daily apt-daily-upgrade; do
	ln -s /dev/null "$root/etc/systemd/system/$timer.timer"
done

ssh-keygen -q -t ed25519 -N '' -C guest -f "$NODE_DIR/key"
install -D -m 0600 "$NODE_DIR/key.pub" "$root/root/.ssh/authorized_keys"
echo "guest $(cat "$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$NODE_DIR/known_hosts"

mkdir "$root/root/images"
image_of "$payload/mock" pause:guest '["mock","pause"]' "$root/root/images/pause.tar"
for program in kube-apiserver kube-controller-manager kube-scheduler; do
	image_of "$(command -v "$program")" "$program:$version" "[\"$program\"]" "$root/root/images/$program.tar"
done

cp "$root"/boot/vmlinuz-* "$NODE_DIR/vmlinuz"
cp "$root"/boot/initrd.img-* "$NODE_DIR/initrd"
mke2fs -q -t ext4 -d "$root" "$NODE_DIR/disk.raw" 12G
qemu-img create -q -f qcow2 -F raw -b disk.raw "$NODE_DIR/disk.qcow2"
rm -r "$root"
