#!/usr/bin/env bash
# Tests every feature on real brokers, and prints each test's time. With --compat it runs the other tests instead: Java
# side by side, older brokers, Kubernetes, packages and third-party clients. Any other argument picks from all of them by
# name, as in `scripts/test.sh copying::faults`. TAIN_BIN names a binary to test instead of a new build.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

set_up_tests
case ${1:-} in
    "") ;;
    --compat) set -- --ignored "${@:2}" ;;
    --*) ;;
    *) set -- --include-ignored "$@" ;;
esac
[[ ${1:-} != *-ignored ]] || set_up_compat
if [[ -z ${TAIN_BIN:-} ]]; then
    # Neither build keeps two cores busy by itself.
    cargo build --locked --profile e2e --bin tain &
    cargo test --workspace --locked --no-run || { wait; exit 1; }
    wait $!
    TAIN_BIN=$(realpath "${CARGO_TARGET_DIR:-target}/e2e/tain")
fi
export TAIN_BIN

# An end-to-end test mostly waits for other processes, so the cores can serve more tests than their number. The cap
# bounds the memory that the tests' JVMs take together.
threads=$((5 * $(nproc)))
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((threads < 16 ? threads : 16))}
# The test programs give times only as an unstable option. The variable is theirs alone, and changes no build.
runner='target."cfg(all())".runner = ["env", "RUSTC_BOOTSTRAP=1"]'
exec cargo test --config "$runner" --workspace --locked --no-fail-fast -- -Zunstable-options --report-time "$@"
