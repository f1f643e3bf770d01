#!/bin/sh
# Installs the uv that constraints.txt pins as DIRECTORY/bin/uv, with any Python 3: install-uv.sh DIRECTORY [PYTHON]
# Both arguments are resolved from /, since in the checkout pyenv would obey .python-version and may lack that version.
set -eu
directory=$1 python=${2:-python3}
requirement=$(grep '^uv==' "$(dirname "$0")/../constraints.txt")
cd /
case "$("$directory/bin/uv" --version 2>/dev/null) " in "uv ${requirement#uv==} "*) exit 0 ;; esac

# uv is a binary, so the Python version that its wheel declares does not matter.
set -- install --quiet --disable-pip-version-check --ignore-requires-python --only-binary=uv --upgrade "$requirement"
if "$python" -m venv --clear "$directory" >/dev/null 2>&1; then
    # The pip of Python 3.6 and 3.7 is too old for the wheel's platform tag.
    "$directory/bin/python" -m pip install --quiet --disable-pip-version-check 'pip>=20'
    "$directory/bin/python" -m pip "$@"
elif "$python" -m pip --version >/dev/null 2>&1; then
    "$python" -m pip "$@" --target "$directory"
else
    echo "$python has neither venv nor pip. Install one (Debian: python3-venv), or run make with UV=PATH_OF_UV." >&2
    exit 1
fi
