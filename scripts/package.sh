#!/usr/bin/env bash
# Builds the release tarball and the Debian package into target/packages. TAIN_BIN names a binary to pack instead.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

need build-essential perl binutils dpkg
target=${CARGO_TARGET_DIR:-target}
if [[ -z ${TAIN_BIN:-} ]]; then
    cargo build --release --locked --features vendored --bin tain
    TAIN_BIN=$target/release/tain
    libraries=$(objdump --private-headers "$TAIN_BIN" |
        awk '$1 == "NEEDED" && $2 !~ /^(ld-|lib(c|m|dl|pthread|rt)\.so)/ { print $2 }')
    [[ -z $libraries ]] || fail "The binary must need only libc, but it also needs:" "$libraries"
fi
version=$("$TAIN_BIN" --version | cut -d' ' -f2)
packages=$(realpath -m "$target/packages")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$packages"
umask 022

scripts/licences.sh >"$work/third-party-licences.txt"

# Lays out what both packages hold under a prefix, with the example configs in the directory given second.
lay_out() {
    local prefix=$1 examples=$2 share=$1/share
    install -D -t "$prefix/bin" scripts/connect-{mirror-maker,distributed}.sh
    objcopy --strip-debug "$TAIN_BIN" "$prefix/bin/tain"
    mkdir -p "$examples" "$share"/{doc/tain,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
    cp -r config/. "$examples"
    cp -r README.md CHANGELOG.md docs "$work/third-party-licences.txt" "$share/doc/tain"
    "$TAIN_BIN" completions bash >"$share/bash-completion/completions/tain"
    "$TAIN_BIN" completions zsh >"$share/zsh/vendor-completions/_tain"
    "$TAIN_BIN" completions fish >"$share/fish/vendor_completions.d/tain.fish"
    "$TAIN_BIN" man-pages "$share/man/man1"
    gzip -9n "$share"/man/man1/*
}

name=tain-$version-linux-$(uname -m)
lay_out "$work/$name" "$work/$name/config"
tar --create --gzip --owner=0 --group=0 --sort=name --file "$packages/$name.tar.gz" --directory "$work" "$name"
echo "$packages/$name.tar.gz"

root=$work/debian
lay_out "$root/usr" "$root/usr/share/tain"
install -D -m 644 packaging/tain.service "$root/lib/systemd/system/tain.service"
install -D -m 644 packaging/tain.default "$root/etc/default/tain"
install -D -t "$root/DEBIAN" packaging/debian/*.sh
for script in "$root"/DEBIAN/*.sh; do mv "$script" "${script%.sh}"; done
echo /etc/default/tain >"$root/DEBIAN/conffiles"
architecture=$(dpkg --print-architecture)
libc=$(objdump --dynamic-syms "$TAIN_BIN" | grep -o 'GLIBC_[0-9.]*' | sort --version-sort | tail -1)
cat - packaging/debian/control >"$root/DEBIAN/control" <<CONTROL
Package: tain
Version: $version
Architecture: $architecture
Installed-Size: $(du --summarize --block-size=1K "$root" | cut -f1)
Depends: libc6 (>= ${libc#GLIBC_}), adduser
CONTROL
dpkg-deb --root-owner-group --build "$root" "$packages/tain_${version}_$architecture.deb" >/dev/null
echo "$packages/tain_${version}_$architecture.deb"
