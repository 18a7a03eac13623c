#!/bin/bash
# Installs the servers and runs the tests of every route, which start and stop them.
# Run it as root on a disposable Debian machine, with the project's test environment active.
set -euo pipefail
cd "$(dirname "$0")/.."
deploy/install-servers.sh all
exec python -m pytest tests/deploy -m "servers or not servers" "$@"
