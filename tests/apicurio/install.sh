#!/usr/bin/env bash
# Fetches Apicurio Registry into the cache, once, and prints the jar that runs it.
set -euo pipefail

version=2.6.13.Final
sha1=28b56c85372e66e9ebcf569a31ad6b643e2bf33e
into=${TAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tain}/apicurio-$version

mkdir -p "$(dirname "$into")"
exec 9>"$into.lock"
flock 9
if [[ ! -f $into/stamp ]]; then
    echo "Fetching Apicurio Registry into $into" >&2
    rm -rf "$into"
    mkdir "$into"
    cd "$into"
    mvn --batch-mode --quiet dependency:copy -DoutputDirectory="$into" \
        -Dartifact="io.apicurio:apicurio-registry-app:$version:tar.gz:all" >&2
    archive=apicurio-registry-app-$version-all.tar.gz
    sha1sum --check --quiet <<<"$sha1  $archive" >&2
    tar --extract --gzip --file "$archive"
    rm "$archive"
    touch stamp
fi
echo "$into/apicurio-registry-app-$version-runner.jar"
