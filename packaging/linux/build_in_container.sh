#!/bin/bash
# Runs build.py in Ubuntu 22.04, the oldest Linux that Qt's wheels run on. The installer carries a few of the builder's
# libraries, and those of a newer system would need a newer glibc. Requires docker and micromamba on the PATH.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
docker run --rm --volume "$root:/source" --volume "$(command -v micromamba):/usr/local/bin/micromamba:ro" \
  --workdir /source --env DEBIAN_FRONTEND=noninteractive ubuntu:22.04 bash -euo pipefail -c "
    apt-get update
    apt-get install --yes binutils ca-certificates jq zstd
    jq -r '.[]' resources/debian_packages.json | xargs apt-get install --yes
    micromamba create --yes --prefix /tmp/python --channel conda-forge python=$(<"$root/.python-version")
    /tmp/python/bin/python packaging/build.py"
