#!/usr/bin/env bash
# Installs the Python clients of requirements.txt into the cache, once, and prints their interpreter.
# With the argument `serializers`, it does the same for serializers.txt.
set -euo pipefail

requirements=$(dirname "$(realpath "$0")")/${1:-requirements}.txt
venv=${TAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tain}/python-${1:-clients}

mkdir -p "$(dirname "$venv")"
exec 9>"$venv.lock"
flock 9
if ! cmp --silent "$requirements" "$venv/requirements.txt"; then
    echo "Installing the Python clients into $venv" >&2
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
    cp "$requirements" "$venv/requirements.txt"
fi
echo "$venv/bin/python"
