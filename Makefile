PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test wheel lint format docs bench constraints

demo: .venv/.demo
	$(BIN)/evalstack run specs/support.yaml
	$(BIN)/evalstack failures latest --metric correctness
	$(BIN)/evalstack cases add latest --where "correctness < 0.5" --to .evalstack/regressions.jsonl
	$(BIN)/evalstack verify

# Where Python may not write bytecode, as in many containers, each process that a test starts would compile the source.
test: .venv/.dev lint
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

wheel: .venv/.dev
	bash .ci/wheel

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/.dev
	$(BIN)/python docs/generate.py

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py

constraints: .venv/.dev
	$(BIN)/pip list --format freeze --exclude evalstack --exclude pip --exclude setuptools | sed 's/+cpu$$//' > constraints.txt

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[local]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
