#!/usr/bin/env bash
# Installs the frameworks that examples/tools uses, in that folder, and runs the tests that need them.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/use_uv.sh

folder=examples/tools
uv venv --quiet --allow-existing "$folder/.venv"
uv pip install --quiet --compile-bytecode --python "$folder/.venv/bin/python" -r "$folder/requirements.txt"
(cd "$folder" && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts)

.venv/bin/python -m compileall -q stormproxy
.venv/bin/pytest -n 2 --dist worksteal tests/frameworks "$@"
