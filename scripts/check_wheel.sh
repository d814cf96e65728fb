#!/usr/bin/env bash
# Builds the wheel, installs it alone in a new environment, and runs the demo and the README's commands with it.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

cd "$root"
source scripts/use_uv.sh

uv build --quiet --out-dir "$scratch/dist" "$root"
cd "$scratch"
uv venv --quiet venv
uv pip install --quiet --python venv --compile-bytecode -c "$root/constraints.txt" dist/*.whl
venv/bin/stormproxy profiles api_outage
test -f "$(venv/bin/stormproxy addon)"
ls venv/lib/python*/site-packages/stormproxy/probe/startup/{sitecustomize.py,node.cjs}
venv/bin/stormproxy demo --out demo 2>errors || { cat errors; exit 1; }
diff /dev/null errors
venv/bin/python "$root/scripts/check_demo.py" demo
PATH="$scratch/venv/bin:$PATH" venv/bin/python "$root/scripts/readme/check.py"
echo "The wheel works."
