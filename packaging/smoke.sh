#!/bin/bash
# Usage: smoke.sh PROGRAM [WINDOW_PROGRAM]
# Runs an installed Sightline on every platform, with nothing but a shell. Each step loads something that freezing
# can lose. It writes into the current folder.
set -euo pipefail

sightline=$1
export SIGHTLINE_HOME=home HF_HOME=no-models HF_HUB_OFFLINE=1 # The weights must be the installer's own.
step() { echo "== sightline $*" >&2 && "$sightline" "$@"; }

step doctor --screenshot map.png
step demo --json >demo.json
grep -q '"verdict": "confident"' demo.json
database=$(find home -name '*.sightline' | head -1)
photos=$(dirname "$database")/photos
step info "$database" --json | grep '"complete": true'
step locate "$database" "$photos" --json --report report.html --export "Zürich 東京.kml" >located.json
grep -q '<img' report.html
grep -q '<Placemark' "Zürich 東京.kml"
step evaluate "$database" "$photos.csv" --json >evaluation.json

echo "== the window" >&2
"${2:-$sightline}" "$database" "$(find "$photos" -name '*.jpg' | head -1)" &
window=$!
sleep 30 # It loads torch after Qt, which is where their libraries clash.
kill "$window" # Fails if it has crashed.
wait "$window" || true
if grep -E 'Traceback|Fatal' home/data/sightline.log; then exit 1; fi
echo "The smoke test passed."
