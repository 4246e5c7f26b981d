#!/usr/bin/env bash
# Fetches the jars that pom.xml names into the cache, once, and prints where they are.
# Usage: fetch.sh all | SET..., where SET is a key of PROFILES.
set -euo pipefail

declare -A PROFILES=(
    [kafka-4.3.1]=kraft
    [kafka-3.9.1]=kraft
    [kafka-2.7.2]=zookeeper
    [kafka-2.4.1]=scala-2.12
    [kafka-2.1.1]=scala-2.12
    [kafka-1.0.2]=scala-2.12
    [streams-4.3.1]=streams
    [streams-3.9.1]=streams
    [connect-client-4.0.5]=connect-client
    [login-handlers-4.3.1]=login-handlers
)
pom=$(dirname "$(realpath "$0")")/pom.xml
cache=${TAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tain}/jars
stamp=$(cksum <"$pom")

fetch() {
    local set=$1 into=$cache/$1
    [[ -f $into/stamp && $(<"$into/stamp") == "$stamp" ]] && return
    echo "Fetching $set into $into" >&2
    rm -rf "$into"
    mvn --batch-mode --quiet --file "$pom" --activate-profiles "${PROFILES[$set]:?is not a known set of jars}" \
        -Dwanted.version="${set##*-}" -DoutputDirectory="$into" dependency:copy-dependencies >&2
    echo "$stamp" >"$into/stamp"
}

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
[[ $* != all ]] || set -- "${!PROFILES[@]}"
for set; do
    fetch "$set"
    echo "$cache/$set"
done
