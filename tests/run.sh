#!/usr/bin/env bash
# Sets everything up and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source packaging/setup.sh
OMP_NUM_THREADS=1 exec pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
