#!/usr/bin/env bash
# Prints the licences of the crates in the packaged binary, which ask to travel with it.
set -euo pipefail
cd "$(dirname "$0")/.."

# Some crates ship no text of their licence, so the list names each one's, and where its source is.
crates=$(cargo tree --locked --features vendored --edges normal,build --prefix none --no-dedupe --format '{p} {l} {r}' |
    grep -v '^tain' | sort -u)
echo "$crates"
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    cd "$registry"
    while read -r name version _; do
        crate=$name-${version#v}
        [[ ! -d $crate ]] || find "$crate" -maxdepth 3 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' \
            -printf '\n==== %p\n\n' -exec cat {} ';'
    done <<<"$crates"
done
