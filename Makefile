PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock --editable
GPU_RUNTIME = onnxruntime-gpu[cuda,cudnn]==$(shell sed -n 's/^onnxruntime==\([^ ]*\).*/\1/p' requirements.lock)
CLIENTS := tests/server/clients/requirements
export ORT_DISABLE_TELEMETRY := 1

.PHONY: serve test lint secrets up down lock autoencoder reproduce bench bench-streams bench-server bench-epinn bench-gpu

ifdef GPU
serve: build/gpu/.done
	build/gpu/bin/fieldgate serve --device cuda
else
serve: .venv/.serve
	$(BIN)/fieldgate serve
endif

# Hundreds of tests start the program, and some machines would compile it each time.
test: lint .venv/clients/.done
	$(BIN)/python -m compileall -q service training
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

secrets:
	$(PYTHON) deploy/make_secrets.py

# Add GPU=1 for the GPU image, and DEMO=1 for simulated sensors.
up: secrets
	docker compose --file docker-compose.yml $(if $(GPU),--file docker-compose.gpu.yml) \
		$(if $(DEMO),--profile demo) up --build --detach
	@echo "Gate http://127.0.0.1:8000, Grafana http://127.0.0.1:3000, alerts http://127.0.0.1:9090/alerts"

down:
	docker compose --profile demo down

# Needs uv. Versions already in the file are kept where they still fit.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make lock" pyproject.toml --output-file requirements.lock
	uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" $(CLIENTS).in --output-file $(CLIENTS).lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@

# onnxruntime-gpu overwrites onnxruntime, and any later install would undo that. So each of these
# environments is made afresh, and nothing else installs into it.
build/gpu-train/.done: EXTRAS := [train]
build/gpu/.done build/gpu-train/.done: pyproject.toml requirements.lock
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --constraint requirements.lock --editable '.$(EXTRAS)'
	$(@D)/bin/pip uninstall --quiet --yes onnxruntime
	$(@D)/bin/pip install --quiet --constraint requirements.lock '$(GPU_RUNTIME)'
	touch $@

# Other people's clients and servers pin old libraries, so each set has an environment of its own.
.venv/clients/.done: $(CLIENTS).lock | $(BIN)/pip
	$(PYTHON) -m venv --clear .venv/clients
	.venv/clients/bin/pip install --quiet --no-compile --no-deps --requirement $<
	touch $@

build/peers/.done: benchmarks/server/peers/requirements.txt
	$(PYTHON) -m venv --clear build/peers
	build/peers/bin/pip install --quiet --requirement $<
	build/peers/bin/pip install --quiet --constraint requirements.lock --target build/peers/gate \
		--no-warn-conflicts numpy onnxruntime orjson pydantic tqdm webencodings
	touch $@

# The shipped recurrent autoencoder, from simulated plants alone. It takes half an hour and 12 GB.
autoencoder: .venv/.dev
	$(BIN)/python -m fieldgate_training.gate.recurrent.pretrain

# Both papers' tables and figures, under build/reproduce. It resumes; QUICK=1 is the same at small size.
reproduce: .venv/.dev
	$(BIN)/python -m benchmarks.gate.reproduce $(if $(QUICK),--quick)
	$(BIN)/python -m benchmarks.epinn.reproduce $(if $(QUICK),--quick)

# Every feature through every interface.
bench: .venv/.dev build/stream-peers/.done
	$(BIN)/python -m benchmarks.gate.speed
	$(BIN)/python -m benchmarks.gate.training
	$(BIN)/python -m benchmarks.gate.camera
	$(BIN)/python -m benchmarks.readers.files
	$(BIN)/python -m benchmarks.readers.long_tables
	$(BIN)/python -m benchmarks.page
	OMP_NUM_THREADS=1 PYTHONPATH=build/stream-peers $(BIN)/python -m benchmarks.streams.speed
	$(BIN)/python -m benchmarks.sweep

build/stream-peers/.done: benchmarks/streams/peers.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --no-deps --target build/stream-peers --requirement $<
	touch $@

# Named sensors and streams: their quality beside other methods, and what each part adds.
bench-streams: .venv/.dev build/stream-peers/.done
	OMP_NUM_THREADS=1 PYTHONPATH=build/stream-peers $(BIN)/python -m benchmarks.streams.trial
	OMP_NUM_THREADS=1 PYTHONPATH=build/stream-peers $(BIN)/python -m benchmarks.streams.quality
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.streams.grids
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.streams.ablation

# The server beside its peers, and under strain. Needs wrk.
bench-server: .venv/.dev build/peers/.done
	$(BIN)/python -m benchmarks.server

# Whether CUDA gives the CPU's answers, and how fast.
bench-gpu: build/gpu-train/.done
	build/gpu-train/bin/python -m benchmarks.gpu

build/deepxde/.done: benchmarks/epinn/deepxde.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --no-deps --target build/deepxde --requirement $<
	touch $@

bench-epinn: .venv/.dev build/deepxde/.done
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.epinn.speed --deepxde build/deepxde
