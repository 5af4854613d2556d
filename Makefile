PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock --editable
export ORT_DISABLE_TELEMETRY := 1

.PHONY: serve test lint lock

serve: .venv/.serve
	$(BIN)/fieldgate serve

test: lint
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv. Versions already in the file are kept where they still fit.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make lock" pyproject.toml --output-file requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@
