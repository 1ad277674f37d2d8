PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Shells leave the ~ in SOURCE=~/Pictures alone.
override SOURCE := $(patsubst ~/%,$(HOME)/%,$(SOURCE))
STORE ?= .demo/$(if $(SOURCE),store-$(shell (cd "$(SOURCE)" 2>/dev/null && pwd -P || echo "$(SOURCE)") | cksum | cut -d' ' -f1),store)
IMAGE ?= stillery
BUILDER ?= docker
GPUS ?= 1
BENCHMARKS ?= throughput feed workers small scale search
RESULTS := build/bench
ORCHESTRATORS := .venv/with-airflow .venv/with-kubeflow .venv/with-kubernetes

.PHONY: stack images pipeline demo test lint bench bench-gpu constraints

demo: .venv/with-core
	$(if $(SOURCE),,$(BIN)/python -m stillery.demo .demo/archive)
	$(BIN)/stillery run "$(or $(SOURCE),.demo/archive)" --store "$(STORE)"

stack: .venv/with-test .venv/with-airflow
	PYTHONPATH=tests $(BIN)/python infra/stack.py $(ARGS)

test: .venv/with-test $(ORCHESTRATORS)
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/with-lint $(ORCHESTRATORS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Goes on after a miss, and fails at the end.
bench: .venv/with-bench
	@# OpenVINO and NNCF report their use if openvino-telemetry is there, and they need nothing else that is not.
	@# Daft would hold PyArrow back.
	$(BIN)/pip install --quiet --quiet --no-deps --constraint constraints.txt daft openvino nncf
	$(BIN)/pip uninstall --quiet --quiet --yes openvino-telemetry
	@$(BIN)/python -m compileall -q tasks
	@mkdir -p $(RESULTS); missed=; \
	for name in $(BENCHMARKS); do \
	  echo "== $$name"; rm -f $(RESULTS)/$$name.*; \
	  case $$name in search) out=;; *) out="--out $(RESULTS)/$$name.json";; esac; \
	  $(BIN)/python benchmarks/$$name.py $$out || missed="$$missed $$name"; \
	done; \
	if [ -f $(RESULTS)/throughput.json ]; then \
	  $(BIN)/python benchmarks/report.py $(RESULTS)/throughput.json --svg $(RESULTS)/throughput.svg \
	    || missed="$$missed report"; \
	fi; \
	if [ -n "$$missed" ]; then echo "Missed or failed:$$missed" >&2; exit 1; fi

# Installs nothing, so that it uses the torch that a GPU host comes with.
bench-gpu:
	PYTHONPATH=tasks:$$PYTHONPATH $(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/gpu.py \
	  --out $(RESULTS)/gpu.json $(ARGS)

images:
	for target in cpu cuda airflow; do \
	  $(BUILDER) build --file containers/Dockerfile --target $$target --tag "$(IMAGE):$$target" \
	    --build-arg MODELS="$(MODELS)" . || exit; \
	done

pipeline: .venv/with-kubeflow
	$(BIN)/python dags/kubeflow/compile_pipeline.py build/pipeline.yaml --image "$(IMAGE)" --gpus $(GPUS)

infra/.env:
	umask 077; for name in S3_ACCESS_KEY S3_SECRET_KEY POSTGRES_PASSWORD AIRFLOW_PASSWORD \
	  AIRFLOW_SECRET_KEY AIRFLOW_JWT_SECRET; do echo "$$name=$$(openssl rand -hex 32)"; done > $@
	echo "AIRFLOW_FERNET_KEY=$$(openssl rand -base64 32 | tr +/ -_)" >> $@

# Pins what is installed, so first install every extra at the versions wanted.
constraints:
	$(BIN)/pip list --format=freeze --exclude stillery --exclude pip > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14) and "The pinned packages need Python 3.14. Try: make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --quiet --constraint constraints.txt --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
