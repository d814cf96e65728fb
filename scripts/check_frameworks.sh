#!/usr/bin/env bash
# Checks that stormproxy can be installed beside the current release of each popular agent framework.
# It only resolves versions, and installs nothing. Arguments replace the list of frameworks.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/use_uv.sh

if [ $# -eq 0 ]; then
    set -- crewai langchain-mcp-adapters 'litellm[proxy]' langgraph openai-agents pydantic-ai google-adk llama-index
fi

check() {
    local framework="$1" current reason
    # The current release is the one that a user gets without stormproxy. The index may list a newer one
    # that nobody can install, for example while a package that it needs has not been published yet.
    current="$(uv pip compile --quiet --no-annotate - <<<"$framework" | grep "^${framework%%[*}==" | cut -d= -f3)"
    # With the release pinned, uv cannot fall back to an older one, and it names the requirements that clash.
    if ! reason="$(uv pip compile --quiet - pyproject.toml <<<"$framework==$current" 2>&1)"; then
        printf 'stormproxy does not resolve with %s %s:\n%s\n' "$framework" "$current" "$reason" >&2
        return 1
    fi
    echo "stormproxy resolves with $framework $current."
}

# The checks mostly wait for the index, so they run at the same time.
checks=()
for framework in "$@"; do
    check "$framework" &
    checks+=($!)
done
status=0
for process in "${checks[@]}"; do
    wait "$process" || status=1
done
exit "$status"
