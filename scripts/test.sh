#!/usr/bin/env bash
# Tests every feature on real brokers, and prints each test's time. With --compat it runs the other tests instead: Java
# side by side, older brokers, Kubernetes, packages and third-party clients. Any other argument picks from all of them by
# name, as in `scripts/test.sh copying::faults`. TAIN_BIN names a binary to test instead of a new build.
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

need binutils dpkg iproute2 perl python3-venv prometheus chromium chromium-driver curl faketime
set_up all
case ${1:-} in
    "") ;;
    --compat) set -- --ignored "${@:2}" ;;
    --*) ;;
    *) set -- --include-ignored "$@" ;;
esac
if [[ ${1:-} == *-ignored ]]; then
    need krb5-kdc krb5-admin-server krb5-user
    tests/clients/install.sh >/dev/null
    tests/clients/install.sh serializers >/dev/null
    tests/apicurio/install.sh >/dev/null
    tests/kubernetes/install.sh >/dev/null || echo "The tests that need Kubernetes' API will be skipped." >&2
    # It fetches the crates of a packaged build, whose licences the test of the packages needs.
    scripts/licences.sh >/dev/null
fi
if [[ -z ${TAIN_BIN:-} ]]; then
    cargo build --locked --profile e2e --bin tain
    TAIN_BIN=$(realpath "${CARGO_TARGET_DIR:-target}/e2e/tain")
fi
export TAIN_BIN

# An end-to-end test mostly waits for other processes, so the cores can serve more tests than their number. The cap
# bounds the memory that the tests' JVMs take together.
threads=$((6 * $(nproc)))
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((threads < 16 ? threads : 16))}
# The test programs give times only as an unstable option. The variable is theirs alone, and changes no build.
runner='target."cfg(all())".runner = ["env", "RUSTC_BOOTSTRAP=1"]'
exec cargo test --config "$runner" --workspace --locked --no-fail-fast -- -Zunstable-options --report-time "$@"
