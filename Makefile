PYTHON ?= python3
BIN := .venv/bin
# Shells leave the ~ in SOURCE=~/Pictures alone.
override SOURCE := $(patsubst ~/%,$(HOME)/%,$(SOURCE))
STORE ?= .demo/$(if $(SOURCE),store-$(shell (cd "$(SOURCE)" 2>/dev/null && pwd -P || echo "$(SOURCE)") | cksum | cut -d' ' -f1),store)

.PHONY: demo test lint bench constraints

demo: .venv/with-core
	$(if $(SOURCE),,$(BIN)/python -m stillery.demo .demo/archive)
	$(BIN)/stillery run "$(or $(SOURCE),.demo/archive)" --store "$(STORE)"

test: .venv/with-test .venv/with-airflow
	$(BIN)/pytest $(ARGS)

lint: .venv/with-lint .venv/with-airflow
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/search.py

# Pins what is installed, so first install every extra at the versions wanted.
constraints:
	$(BIN)/pip list --format=freeze --exclude stillery --exclude pip > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stillery needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --quiet --constraint constraints.txt --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
