#!/usr/bin/env bash
# Mirrors numbered traffic with three workers under random faults, and fails unless the copy is exact. See --help, and
# docs/internals/tests.md for the method. TAIN_BIN names a binary to try instead of a new build.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

set_up kafka-4.3.1
run_rig_program tain-chaos e2e "$@"
