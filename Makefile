PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint reference

demo: .venv/.base
	$(BIN)/loopcap qa --sample "Is login_redirect flaky or genuinely broken? Compare it with checkout_pay."

test: .venv/.dev
	$(BIN)/pytest -q -n auto -m "not slow"

# Real processes, browsers and servers. docs/architecture.md lists what they need.
test-slow: .venv/.dev
	$(BIN)/pytest -q -n 2 -m slow
	$(BIN)/pytest -q -n 2 -m "not slow" --postgres

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.dev
	$(BIN)/python docs/reference/generate.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "loopcap needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing loopcap in .venv"
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing loopcap and its test tools in .venv"
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	@touch $@ .venv/.base
