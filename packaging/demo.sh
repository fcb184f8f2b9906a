#!/usr/bin/env bash
# Sets everything up and runs the demo.
set -euo pipefail
cd "$(dirname "$0")/.."
source packaging/setup.sh
exec sightline demo "$@"
