# Needs only make and Python 3.11 or newer. Every target installs what it uses into $(VENV).

VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
PACKAGES := pilothouse dashboard core_app controllers_app webhooks_app
DJANGO_TESTS := tests/core_app tests/controllers_app tests/webhooks_app tests/dashboard tests/explain \
	tests/upgrade
LOWEST := $(VENV)/lowest
LOWEST_PYTHON ?= 3.11
PARALLEL := --numprocesses=2 --dist=loadgroup

.DEFAULT_GOAL := help
.PHONY: help install demo test test-unit test-postgres test-lowest lowest-install drills wheel-test \
	bench bench-install lint format alerts constraints bytecode

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Make the virtual environment

demo: $(INSTALLED) ## Run the examples on a local cluster, with the dashboard
	@exec $(BIN)/pilothouse demo $(ARGS)

test: bytecode ## Run the tests, but for the slow ones
	$(BIN)/pytest $(PARALLEL) -m "not drill and not postgres" $(ARGS)

test-unit: bytecode ## Run the tests that start no process
	$(BIN)/pytest $(PARALLEL) -m "unit and not drill" $(ARGS)

test-postgres: bytecode ## Run the tests that use the database, on a private PostgreSQL
	$(BIN)/python -m tests.support.postgres \
		$(BIN)/pytest $(PARALLEL) -m "not sqlite" $(DJANGO_TESTS) $(ARGS)

test-lowest: lowest-install ## Run a part of the tests on the oldest libraries that are allowed
	$(LOWEST)/bin/python -m compileall -q $(PACKAGES)
	$(LOWEST)/bin/pytest $(PARALLEL) -m "not drill and not postgres" @tests/lowest.txt $(ARGS)
	$(LOWEST)/bin/python -m tests.support.postgres \
		$(LOWEST)/bin/pytest -m "postgres and not drill" tests/dashboard/database

lowest-install: $(LOWEST)/.installed ## Make the environment of test-lowest

drills: bytecode ## Run the slow tests
	$(BIN)/pytest $(PARALLEL) -m drill --ignore=tests/packaging $(ARGS)

wheel-test: $(INSTALLED) ## Install the package afresh from a wheel, and try it
	$(BIN)/pytest tests/packaging $(ARGS)

bench: bench-install ## Take the figures of docs/performance.md
	$(BIN)/python -m benchmarks.race
	$(BIN)/python -m benchmarks.race --only pilothouse --objects 50000 --rounds 1
	$(BIN)/python -m benchmarks.churn
	$(BIN)/python -m benchmarks.caches
	$(BIN)/python -m benchmarks.planning
	$(BIN)/python -m benchmarks.admission
	$(BIN)/python -m benchmarks.observing
	$(BIN)/python -m benchmarks.ingest
	$(BIN)/python -m benchmarks.ingest --records 1000000 --send 500000
	$(BIN)/python -m benchmarks.pages --database sqlite
	$(BIN)/python -m benchmarks.pages --database postgres

bench-install: $(INSTALLED) ## Install this checkout and kopf, each by itself, for the benchmarks
	$(BIN)/python -m venv $(VENV)/bench/pilothouse $(VENV)/bench/kopf
	$(VENV)/bench/pilothouse/bin/pip install --quiet --constraint constraints.txt ".[kopf]"
	$(VENV)/bench/kopf/bin/pip install --quiet kopf==1.45.2

lint: $(INSTALLED) ## Check style, types, import layers and migrations
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --explicit-package-bases --exclude '/(test_[^/]*|conftest)\.py$$' examples
	$(BIN)/lint-imports
	$(BIN)/pilothouse makemigrations --check --dry-run --data-dir $(VENV)/lint-data

format: $(INSTALLED) ## Format the code, and apply ruff's safe fixes
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

alerts: $(INSTALLED) ## Generate deploy/alerts.yaml
	$(BIN)/python -m pilothouse.deployment.alerts >deploy/alerts.yaml

constraints: $(BIN)/uv ## Pin new dependencies; ARGS=--upgrade moves every pin
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make constraints" -o constraints.txt $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source again.
bytecode: $(INSTALLED)
	@$(BIN)/python -m compileall -q $(PACKAGES)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Pilothouse needs Python 3.11 or newer." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV), which takes a minute or two the first time"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,postgres]'
	@touch $@

# The test tools come second, so that they may be new but can raise no library's version.
$(LOWEST)/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(LOWEST_PYTHON) $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--requirements pyproject.toml --extra kopf --extra otel --extra postgres
	$(BIN)/uv pip freeze --quiet --python $(LOWEST) >$(LOWEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/pins.txt \
		--compile-bytecode --group lowest-tests --editable .
	@touch $@
