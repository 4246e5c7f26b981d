#!/usr/bin/env bash
# Installs kube-apiserver, etcd and helm from conda-forge into the cache, once, and prints their directory. With --find
# it installs nothing. It fails, and says why, where they cannot be had.
set -euo pipefail

packages=(kubernetes-server=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0)
prefix=${TAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tain}/kubernetes

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
if [[ ! -f $prefix/stamp || $(<"$prefix/stamp") != "${packages[*]}" ]]; then
    if [[ ${1:-} == --find ]] || ! command -v micromamba >/dev/null; then
        echo "kube-apiserver, etcd and helm are not installed. With micromamba on the PATH, $0 installs them." >&2
        exit 1
    fi
    echo "Installing ${packages[*]} into $prefix" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" >&2
    echo "${packages[*]}" >"$prefix/stamp"
fi
echo "$prefix/bin"
