#!/usr/bin/env bash
# Kills a Kafka Streams application's cluster again and again, and fails unless its state is right after each failover and
# each failback. See --help, and docs/internals/tests.md for the method. TAIN_BIN names a binary to try instead of a new build.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

set_up kafka-4.3.1 streams-4.3.1 streams-3.9.1
run_rig_program tain-disasters e2e "$@"
