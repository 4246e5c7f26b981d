#!/usr/bin/env bash
# Measures Tain beside Java's MirrorMaker 2 on the same brokers. See --help, and docs/reference/performance.md for the method.
# TAIN_BIN names a binary to measure instead of a new release build.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

set_up kafka-4.3.1
run_rig_program tain-bench "${TAIN_BENCH_PROFILE:-release}" "$@"
