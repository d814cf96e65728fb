#!/usr/bin/env bash
# Installs stormproxy with each direct dependency at its lowest allowed version, and runs some tests there.
# The environment has no extras, so this also shows that a plain install is enough. Arguments replace the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/use_uv.sh
venv="$(mktemp -d)"
trap 'rm -rf "$venv"' EXIT

# A quick selection that reaches our direct dependencies. It cannot use the SDKs of the `dev` extra.
if [ $# -eq 0 ]; then
    set -- \
        tests/cli/test_files.py \
        tests/cli/test_proxy_command.py::test_command_runs_through_the_proxy_and_keeps_its_own_output \
        tests/cli/test_proxy_command.py::test_options_are_also_variables_and_a_seed_repeats_the_faults \
        tests/dialects/test_framing.py \
        tests/checks/test_invariants.py::test_check_on_the_answer \
        tests/engine/test_model_mutations.py::test_a_model_writes_them_once_and_never_meets_a_fault \
        tests/engine/test_run.py::test_failure_has_evidence_and_a_session_that_reproduces_it \
        tests/proxy/test_control.py \
        tests/proxy/test_otlp.py::test_each_call_is_a_span_under_its_callers_trace \
        tests/reports/test_progress.py \
        tests/scenarios/test_expectations.py \
        tests/scenarios/test_mcp_steps.py \
        tests/test_pytest_plugin.py
fi

uv venv --quiet "$venv"
# The plugin runs in the user's own pytest, so pytest is old here too.
uv pip install --quiet --python "$venv" --resolution lowest-direct --editable . 'pytest>=8' \
    $(grep -E '^(hypothesis|pytest-timeout|pytest-xdist)==' constraints.txt)
# Caching the bytecode of the modules that get imported is quicker than compiling every package first.
env -u PYTHONDONTWRITEBYTECODE "$venv/bin/pytest" -n 2 --dist loadfile "$@"
