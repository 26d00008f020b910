PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test setup lint

demo: .venv/.installed
	$(BIN)/netloupe demo $(ARGS)

# Two processes share the cores, so torch's idle threads must sleep and not spin.
test: setup
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

setup: .venv/.installed-dev

# The page's checks need Node. Nothing else does.
lint: setup node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci
	node_modules/.bin/tsc

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("netloupe needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@ .venv/.installed

node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
