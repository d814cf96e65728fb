#!/usr/bin/env bash
# Builds the wheel, installs it alone in a new environment, and runs the demo and the README's commands with it.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

"$root/.venv/bin/python" -m build --outdir "$scratch/dist" "$root" >"$scratch/build.log" 2>&1 ||
    { cat "$scratch/build.log"; exit 1; }
cd "$scratch"
"$root/.venv/bin/python" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check -c "$root/constraints.txt" dist/*.whl
venv/bin/stormproxy profiles api_outage
test -f "$(venv/bin/stormproxy addon)"
venv/bin/stormproxy demo --out demo
grep -q '"verdict": "fail"' demo/naive/results.json
grep -q '"verdict": "pass"' demo/hardened/results.json
PATH="$scratch/venv/bin:$PATH" venv/bin/python "$root/scripts/readme/check.py"
echo "The wheel works."
