#!/usr/bin/env bash
# Stands in for a container engine, within new mount and UTS namespaces: runs a command as a user with no name and no
# rights, on a read-only root. That root is FILES, with this machine's programs and libraries and each bind beside them.
# Usage: container.sh FILES HOSTNAME TMP_SIZE [SOURCE:TARGET]... -- COMMAND...
set -euo pipefail

root=$1
hostname "$2"
tmp_size=$3
shift 3

bind() {
    if [[ -d $1 ]]; then mkdir -p "$root$2"; else mkdir -p "$(dirname "$root$2")" && touch "$root$2"; fi
    mount --rbind -o ro "$1" "$root$2"
}

mount --bind "$root" "$root"
for path in /bin /sbin /lib /lib64 /usr /dev /proc /sys /etc/alternatives /etc/ld.so.cache /etc/java* /etc/ssl; do
    [[ ! -e $path ]] || bind "$path" "$path"
done
# The image's own directory, in the midst of this machine's.
mount -t tmpfs tmpfs "$root/usr/local/bin"
while [[ $1 != -- ]]; do
    bind "${1%%:*}" "${1#*:}"
    shift
done
shift
mkdir -p "$root/tmp"
mount -t tmpfs -o "size=$tmp_size,mode=1777" tmpfs "$root/tmp"
mount -o remount,ro "$root/usr/local/bin"
mount -o remount,bind,ro "$root"

# A change of user clears the signal that ends a child with the rig.
exec chroot "$root" setpriv --reuid=1000660000 --regid=0 --clear-groups --no-new-privs --pdeathsig KILL -- "$@"
