# Any Python 3 will do: it only installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
UV ?= .uv/bin/uv
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint setup browser wheel constraints

demo: setup
	$(BIN)/sweeps run data=breast_cancer 'model=[linear,mlp]' --final

test: lint browser
	$(BIN)/pytest --numprocesses=auto

test-slow: browser
	$(BIN)/pytest --numprocesses=auto -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers=auto
	$(BIN)/lint-imports

# An editable install does not compile the project's own files.
setup: $(VENV)/installed
	$(BIN)/python -m compileall -q sweeps models data

.uv/bin/uv: constraints.txt
	sh deploy/install-uv.sh "$(CURDIR)/.uv" "$(PYTHON)"
	touch $@

# Without bytecode, every start of a command would take over 10 s longer.
$(VENV)/installed: pyproject.toml constraints.txt .python-version | $(filter .uv/bin/uv,$(UV))
	$(UV) venv --quiet --clear $(VENV)
	$(UV) pip install --quiet --python $(VENV) --compile-bytecode --constraints constraints.txt --editable '.[dev]'
	touch $@

# The report is tested in Chromium: the system's, else Debian's if this may install it, else Playwright's own.
browser: setup
	command -v chromium || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq chromium; } \
	  || $(BIN)/playwright install chromium-headless-shell

wheel: setup
	rm -rf build dist
	$(UV) build --quiet --wheel --no-build-isolation --python $(VENV)

# Pins the latest release of every library. Not uv.lock, which would tie the project to one package index.
constraints: | $(filter .uv/bin/uv,$(UV))
	$(UV) pip compile --quiet --upgrade --universal --all-extras --no-annotate --python-version "$$(cat .python-version)" \
	  --custom-compile-command 'make constraints' --output-file constraints.txt pyproject.toml
