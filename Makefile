PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo backfill test test-windows test-arm check

demo: .venv/installed
	$(BIN)/mempalace-opencode demo

backfill: .venv/installed
	$(BIN)/mempalace mine --source opencode ~

test: .venv/installed-dev node_modules/installed
	$(BIN)/pytest --numprocesses=2 $(ARGS)

# Emulation is slow, so by default these run only what differs on that system. ARGS chooses other tests.
WINDOWS_TESTS := tests/support tests/cli/test_any_system.py tests/live/test_any_system.py
ARM_TESTS := tests/models tests/cli/test_any_system.py -k "own_check or models_authors or demo"

test-windows: .venv/installed-dev
	.ci/windows -m pytest --timeout=600 $(or $(ARGS),$(WINDOWS_TESTS))

test-arm: .venv/installed-dev
	.ci/arm -m pytest --timeout=600 $(or $(ARGS),$(ARM_TESTS))

check: .venv/installed-dev node_modules/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm run check

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
