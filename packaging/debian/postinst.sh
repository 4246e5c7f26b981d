#!/bin/sh
# The service is not enabled, since it has nothing to mirror until /etc/tain holds a file.
set -e
[ "$1" = configure ] || exit 0

getent passwd tain >/dev/null || adduser --quiet --system --group --no-create-home --home /nonexistent tain
# Settings files hold passwords.
[ -d /etc/tain ] || install -d -m 750 -g tain /etc/tain
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart tain.service
fi
