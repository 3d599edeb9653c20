PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-slurm

demo: .venv/installed
	$(BIN)/daskfind demo

test: .venv/installed-test
	$(BIN)/pytest -n 2

lint: .venv/installed-test node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Needs root and Debian's slurm-wlm and munge; starts their daemons on loopback.
test-slurm: .venv/installed-test
	$(BIN)/pytest -m slurm

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-test: .venv/installed
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@

# Only for checking the report's script. Needs Node.js 26.
node_modules/installed: package.json
	npm install --engine-strict --no-package-lock --no-audit --no-fund
	touch $@
