#!/bin/sh
# Stands in for Kafka's script of this name: runs `tain mirror`, which it finds beside itself or else on the PATH.
# With -daemon, Tain runs in the background and logs to $LOG_DIR/mirrorMaker.out.
# LOG_DIR defaults to ../logs from here, or under /usr to ~/.local/state/tain.
set -eu

[ "${*:--daemon}" != -daemon ] || { echo "usage: $0 [-daemon] mm2.properties [--clusters ALIAS...]" >&2; exit 2; }
case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
PATH=$here:$PATH
command -v tain >/dev/null || { echo "$0: there is no tain on the PATH" >&2; exit 127; }
[ "$1" = -daemon ] || exec tain mirror "$@"

shift
case $(cd "$here" && pwd -P) in
    /usr/*) logs=${XDG_STATE_HOME:-${HOME:-$(getent passwd "$(id -u)" | cut -d: -f6)}/.local/state}/tain ;;
    *) logs=$here/../logs ;;
esac
log=${LOG_DIR:-$logs}/mirrorMaker.out
mkdir -p "$(dirname "$log")"
true >>"$log"
nohup tain mirror "$@" >>"$log" 2>&1 </dev/null &
echo "Started tain as process $!; its log is $log" >&2
