PYTHON ?= python3
VENV ?= .venv
OUT ?= build/demo
BIN = $(VENV)/bin
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
COMPENDIUM ?= $(BIN)/compendium
LAUNCH = $(if $(MODEL)$(BASE_URL),--model "$$MODEL" --base-url "$$BASE_URL",--agent oracle)

.PHONY: demo test lint schemas bench

demo: $(VENV)/.base
	$(COMPENDIUM) import gsm8k artifacts/sources/gsm8k -o $(OUT)/dataset
	$(COMPENDIUM) lower $(OUT)/dataset -o $(OUT)/harbor --target harbor --encoding all
	@rm -rf $(OUT)/run $(OUT)/shell-run
	$(COMPENDIUM) run $(OUT)/harbor -o $(OUT)/run $(LAUNCH)
	$(COMPENDIUM) import task artifacts/sources/task/shell.yaml -o $(OUT)/shell
	$(COMPENDIUM) run $(OUT)/shell -o $(OUT)/shell-run $(LAUNCH)
	$(COMPENDIUM) report $(OUT)/run $(OUT)/shell-run

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --quiet $(PYTEST_FLAGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

schemas: $(VENV)/.base
	$(BIN)/python -m compendium.publishing.schemas

bench: $(VENV)/.dev
	benchmarks/install-peers
	$(BIN)/python -m benchmarks.rollouts
	$(BIN)/python -m benchmarks.specs
	$(BIN)/python -m benchmarks.grading
	$(BIN)/python -m benchmarks.episodes
	$(BIN)/python -m benchmarks.archives
	$(BIN)/python -m benchmarks.audits

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Compendium needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[simulator]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[all,dev]'
	@touch $@
