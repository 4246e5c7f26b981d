#!/usr/bin/env bash
# Checks the dashboard's types and style, and runs its unit tests. Building Tain needs none of this.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")"

if ! cmp --silent package-lock.json node_modules/installed-lock.json; then
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
    cp package-lock.json node_modules/installed-lock.json
fi
node_modules/.bin/prettier --check --log-level=warn '**/*.{js,ts}'
node_modules/.bin/tsc
node_modules/.bin/eslint --max-warnings=0
node --test tests/*.js
