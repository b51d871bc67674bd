#!/usr/bin/env bash
# Runs nfs-guest.test.ts on Linux's NFS client and server, in a QEMU guest with Debian's kernel and no network.
# The guest runs this machine's programs, which it can only read. Arguments go to vitest.
# Needs root on x86-64 Debian, and: qemu-system-x86 nfs-kernel-server busybox-static cpio kmod e2fsprogs
# The processor is emulated, and its clock counts instructions, so that no time-out depends on this machine's speed.
# QEMU_FLAGS="-accel kvm -cpu host" is much faster where KVM can start Debian's kernel.
set -euo pipefail
project=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The kernel is unpacked, and not installed.
kernel=$project/node_modules/.cache/guest-kernel
if [ ! -d "$kernel" ]; then
  (cd "$work" && apt-get download -q "$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2 }')")
  dpkg -x "$work"/*.deb "$work/kernel"
  depmod --basedir "$work/kernel" "$(ls "$work/kernel/lib/modules")"
  mkdir -p "$(dirname "$kernel")"
  mv "$work/kernel" "$kernel"
fi
version=$(ls "$kernel/lib/modules")

mkdir -p "$work"/initrd/{bin,modules}
cp /bin/busybox "$work/initrd/bin"
modules=$(modprobe --dirname "$kernel" --set-version "$version" --show-depends --all \
  virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay nfsd nfsv3 nfsv4 bridge veth |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
cp $modules "$work/initrd/modules"

shared=(/usr /etc "$project" "$(realpath "$project/.tools")")
shares=()
for index in "${!shared[@]}"; do
  shares+=(-virtfs "local,path=${shared[index]},mount_tag=share$index,security_model=none,readonly=on,multidevs=remap")
done

cat >"$work/initrd/init" <<END
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
for module in $(basename --multiple $modules | xargs); do insmod /modules/\$module; done
mkdir /new
mount -t tmpfs -o mode=755 none /new
cd /new
mkdir -p dev proc sys run home root tmp var/tmp var/lib/nfs/sm var/lib/nfs/sm.bak var/lib/nfs/v4recovery
ln -s usr/bin usr/sbin usr/lib usr/lib64 . && ln -s ../run var/run
mount -t devtmpfs none dev && mount -t proc none proc && mount -t sysfs none sys
ln -s /proc/self/fd dev/fd
mount -t ext4 dev/vda var/tmp
index=0
for path in ${shared[*]}; do
  mkdir -p /lower\$index /upper\$index /scratch\$index .\$path
  mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 share\$index /lower\$index
  mount -t overlay -o lowerdir=/lower\$index,upperdir=/upper\$index,workdir=/scratch\$index none .\$path
  index=\$((index + 1))
done
cp /run-tests .
exec switch_root /new /bin/bash /run-tests
END

cat >"$work/initrd/run-tests" <<END
set -o pipefail
export PATH=$(dirname "$(command -v node)"):/usr/sbin:/usr/bin NO_COLOR=1
ip link set lo up
touch /run/server-network /var/lib/nfs/{etab,rmtab}
mount --bind /proc/self/ns/net /run/server-network
mount -t nfsd none /proc/fs/nfsd
rpcbind && rpc.statd --no-notify && rpc.mountd && rpc.nfsd --grace-time 10 8
cd $project
uname -r
node node_modules/vitest/vitest.mjs run --project opt-in --reporter verbose nfs-guest ${*@Q} | cat
echo "The guest's tests ended with \$?"
echo o >/proc/sysrq-trigger
sleep 60
END
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | cpio --quiet --create --format newc) >"$work/initrd.cpio"
truncate --size 2G "$work/disk"
mkfs.ext4 -q "$work/disk"

qemu-system-x86_64 ${QEMU_FLAGS:--icount 0 -cpu Nehalem} -m 3072 -nographic -nic none -no-reboot \
  -kernel "$kernel/boot/vmlinuz-$version" -initrd "$work/initrd.cpio" \
  -append "console=ttyS0 quiet panic=-1 mitigations=off" \
  -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" "${shares[@]}" </dev/null | tee "$work/console"
grep -q "tests ended with 0" "$work/console"
