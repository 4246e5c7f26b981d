#!/usr/bin/env bash
# Starts two Kafka clusters, mirrors sample traffic from one to the other, and shows that the copy equals the source.
# With --keep, all of it runs on until Ctrl-C.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

set_up kafka-4.3.1
run_rig_program tain-demo dev "$@"
