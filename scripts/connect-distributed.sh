#!/bin/sh
# Stands in for Kafka's script of this name: runs `tain worker`, which it finds on the PATH.
# With -daemon, Tain runs in the background and logs to $LOG_DIR/connectDistributed.out (by default in ../logs from here).
set -eu

[ "${*:--daemon}" != -daemon ] || { echo "usage: $0 [-daemon] worker.properties" >&2; exit 2; }
command -v tain >/dev/null || { echo "$0: there is no tain on the PATH" >&2; exit 127; }
[ "$1" = -daemon ] || exec tain worker "$@"

shift
log=${LOG_DIR:-$(dirname "$0")/../logs}/connectDistributed.out
mkdir -p "$(dirname "$log")"
true >>"$log"
nohup tain worker "$@" >>"$log" 2>&1 </dev/null &
echo "Started tain as process $!; its log is $log" >&2
