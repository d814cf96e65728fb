#!/bin/sh
# Prints the path of a Python that can run stormproxy, or says how to get one.

usable() {
    "$1" -c 'import ensurepip, sys; assert sys.version_info >= (3, 12); print(sys.executable)' 2>/dev/null
}

pyenv_versions="${PYENV_ROOT:-$HOME/.pyenv}/versions"
if [ -n "${PYTHON:-}" ]; then
    set -- "$PYTHON"
else
    set -- python3.12 "$pyenv_versions"/3.12*/bin/python3 python3 python3.13 python3.14 python \
        "$pyenv_versions"/3.1[3-9]*/bin/python3
fi
for candidate in "$@"; do
    usable "$candidate" && exit 0
done

cat >&2 <<'END'
stormproxy needs Python 3.12 or later, with its venv module, and none was found. Get it in one of these ways:

  pyenv install 3.12
  brew install python@3.12
  sudo apt install python3.12 python3.12-venv

Then run make again. To name an interpreter yourself: make demo PYTHON=/path/to/python3.12
END
exit 1
