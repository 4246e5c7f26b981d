#!/usr/bin/env bash
# What Strimzi's operator runs in each pod of a KafkaMirrorMaker2. It writes only to /tmp, and needs no user of its own.
set -euo pipefail

given=/opt/kafka/custom-config
# Connectors read their rack from this very path.
config=/tmp/strimzi-connect.properties

given_value() { sed -n "s/^${1//./\\.}=//p" "$given/kafka-connect.properties" | tail -n 1; }

# Sets a key, unless spec.target.config has.
default() { grep -q "^${1//./\\.} *[=:]" "$config" || printf '%s=%s\n' "$1" "$2" >>"$config"; }

# The pod's name under its headless service: POD.SERVICE.NAMESPACE.svc.
ADVERTISED_HOSTNAME=$(hostname -f | cut -d. -f1-4)
export ADVERTISED_HOSTNAME

# The operator always adds some keys for the JVM, and nobody could act on a warning about them.
for_the_jvm='plugin\.path|((admin|producer|consumer)\.)?(metric\.reporters|prometheus\.metrics\.reporter\.[a-z.]+)'
{
    grep -Ev "^($for_the_jvm|consumer\.client\.rack)=" "$given/kafka-connect.properties"
    echo
} >"$config"

# A connector's rack refers to this one, which is a reference too, and a value is resolved only once.
rack=$(given_value consumer.client.rack)
if [[ $rack =~ ^\$\{strimzidir:([^:]+):([^}]+)\}$ ]]; then
    rack=$(<"${BASH_REMATCH[1]}/${BASH_REMATCH[2]}")
    default consumer.client.rack "$rack"
elif [[ $rack =~ ^\$\{strimzienv:([^}]+)\}$ ]]; then
    default consumer.client.rack "$(printenv "${BASH_REMATCH[1]}")"
elif [[ -n $rack ]]; then
    default consumer.client.rack "$rack"
fi

# /health is the liveness probe too, and a restart does not bring Kafka back.
default tain.health.liveness true
# The Raft log could fill the 5 MiB of /tmp, and then the next start could not write its config.
[[ -n $(given_value tain.data.dir) ]] || default tain.data.dir.enable false

if [[ ${KAFKA_CONNECT_JMX_EXPORTER_ENABLED:-} == true || $(given_value prometheus.metrics.reporter.listener.enable) == true ]]; then
    default tain.metrics.listeners http://:9404
fi

[[ ! -e $given/log4j2.properties ]] || export TAIN_LOG_CONFIG=${TAIN_LOG_CONFIG:-$given/log4j2.properties}
# Tain looks in KAFKA_OPTS for the files of Kerberos and JAAS.
export KAFKA_OPTS="${KAFKA_OPTS:-} ${STRIMZI_JAVA_SYSTEM_PROPERTIES:-}"

[[ -z ${STRIMZI_TRACING:-} ]] || echo "warning: spec.tracing has no effect: Tain sends no traces" >&2
[[ ${STRIMZI_JMX_ENABLED:-} != true ]] || echo "warning: spec.jmxOptions has no effect: use spec.metricsConfig" >&2

exec tain worker "$config"
