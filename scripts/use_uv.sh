# Source this file in the project's root folder. It defines the command `uv`, which runs the pinned uv
# with the Python of .venv. If uv is not in .venv yet, it is installed there.

export UV_PYTHON="$PWD/.venv/bin/python"
uv_program="$PWD/.venv/bin/uv"
uv() { "$uv_program" "$@"; }

if [ ! -x "$uv_program" ]; then
    "$UV_PYTHON" -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
fi

# uv does not read pip's settings, so it would go around a mirror that pip is set up to use.
mirror="${PIP_INDEX_URL:-$("$UV_PYTHON" -m pip config list | sed -n "s/^[^=]*\.index-url='\(.*\)'$/\1/p" | tail -n 1)}"
if [ -n "$mirror" ] && [ -z "${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-}" ]; then
    export UV_DEFAULT_INDEX="$mirror"
fi
export UV_SYSTEM_CERTS="${UV_SYSTEM_CERTS:-true}"
