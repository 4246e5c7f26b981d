#!/usr/bin/env bash
# Fuzzes each parser with libFuzzer: scripts/fuzz.sh [--seconds EACH] [FILTER]
set -euo pipefail
source "$(dirname "$0")/lib/setup.sh"

seconds=60
if [[ ${1:-} == --seconds ]]; then
    seconds=${2:?--seconds needs a number}
    shift 2
fi
filter=${1:-}

need build-essential pkg-config libssl-dev zlib1g-dev
coverage=(-Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
export RUSTFLAGS="--cfg fuzzing --cfg fuzzing_libfuzzer -Cpasses=sancov-module ${coverage[*]}"
# Naming the target keeps these flags away from build scripts. A program with no fuzz target would not link.
build=(cargo test --workspace --exclude=tain-{fuzz,rest-api,rig} --lib --bins --no-run --locked --profile fuzz --target host-tuple)
"${build[@]}"
programs=$("${build[@]}" --message-format=json 2>/dev/null | grep -o '"executable":"[^"]*"' | cut -d'"' -f4)

failed=0
for program in $programs; do
    for name in $("$program" --list | sed -n 's/: test$//p' | grep -F ::fuzz_ | grep -F -- "$filter"); do
        corpus=${CARGO_TARGET_DIR:-target}/corpus/${name##*::}
        mkdir -p "$corpus"
        options="$corpus -artifact_prefix=$corpus- -max_total_time=$seconds -timeout=10"
        if TAIN_FUZZ_CORPUS=$corpus BOLERO_LIBFUZZER_ARGS=$options "$program" --exact "$name" --nocapture &>"$corpus.log"; then
            echo "ok      ${name##*::}: $(grep -ao 'Done [0-9]* runs' "$corpus.log")"
        else
            echo "FAILED  ${name##*::}: see $corpus.log"
            failed=1
        fi
    done
done
exit "$failed"
