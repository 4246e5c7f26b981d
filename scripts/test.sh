#!/usr/bin/env bash
# Runs every test, the end-to-end ones against real Kafka. Arguments go to the test programs, as in
# `scripts/test.sh copying::faults`.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

need binutils dpkg iproute2 perl python3-venv prometheus chromium chromium-driver
set_up all
tests/clients/install.sh >/dev/null
# It fetches the crates of a packaged build, whose licences the test of the packages needs.
scripts/licences.sh >/dev/null

# An end-to-end test mostly waits for other processes, so the cores can serve more tests than their number. The cap
# bounds the memory that the tests' JVMs take together.
threads=$((3 * $(nproc)))
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((threads < 12 ? threads : 12))}
exec cargo test --workspace --locked --no-fail-fast -- "$@"
