PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo backfill test check

demo: .venv/installed
	$(BIN)/mempalace-opencode demo

backfill: .venv/installed
	$(BIN)/mempalace mine --source opencode ~

test: .venv/installed-dev node_modules/installed
	$(BIN)/pytest --numprocesses=2 $(ARGS)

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
