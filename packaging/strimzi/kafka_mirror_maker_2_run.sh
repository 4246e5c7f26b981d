#!/usr/bin/env bash
# What Strimzi 0.48 to 1.0 runs instead of kafka_connect_run.sh. Its connectors name stores that the pod has to build
# from mounted Secrets. They are written as PEM, since Tain tells a store's type by its content.
set -euo pipefail

stores=/tmp/kafka/clusters

# Joins the files that a list of `alias=pattern;pattern` lines names for an alias.
join_files() {
    local alias=$1 list=$2 name joined patterns pattern file
    while IFS='=' read -r name joined; do
        [[ $name == "$alias" ]] || continue
        IFS=';' read -ra patterns <<<"$joined"
        for pattern in "${patterns[@]}"; do
            for file in "/opt/kafka/mm2-certs/$alias/"$pattern; do
                # A file may lack its last newline.
                [[ ! -f $file ]] || { cat "$file" && echo; }
            done
        done
    done <<<"$list"
}

umask 077
mkdir -p "$stores"
IFS=';' read -ra aliases <<<"${KAFKA_MIRRORMAKER_2_CLUSTERS:-}"
for alias in "${aliases[@]}"; do
    join_files "$alias" "${KAFKA_MIRRORMAKER_2_TRUSTED_CERTS_CLUSTERS:-}" >"$stores/$alias.truststore.p12"
    {
        join_files "$alias" "${KAFKA_MIRRORMAKER_2_TLS_AUTH_KEYS_CLUSTERS:-}"
        join_files "$alias" "${KAFKA_MIRRORMAKER_2_TLS_AUTH_CERTS_CLUSTERS:-}"
    } >"$stores/$alias.keystore.p12"
done

# The connectors refer to it, but PEM has no password.
export MIRRORMAKER_2_CERTS_STORE_PASSWORD=unused
exec /opt/kafka/kafka_connect_run.sh
