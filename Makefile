PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiled programs are kept between test runs.
CACHED := JAX_COMPILATION_CACHE_DIR=$(abspath $(VENV))/xla JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0
RELATED := tests/texture tests/shape tests/parsing

.PHONY: demo test test-browser test-manual test-processes lint test-data reproduce related bench timings lab

demo: $(VENV)/.base  ## learn a face, find it, and write out/demo.png
	$(BIN)/abm demo --out out

test: $(VENV)/.dev  ## offline tests, and every experiment on built-in data
	$(CACHED) $(BIN)/pytest -n 2 --dist loadfile $(addprefix --ignore=,$(RELATED))

test-browser: $(VENV)/.dev  ## drive the widgets in JupyterLab, with the Chromium on PATH or in ABM_CHROMIUM
	$(CACHED) $(BIN)/pytest -m browser tests/browser

test-manual: $(VENV)/.dev  ## run the examples in the README and in docs/
	$(CACHED) $(BIN)/pytest -n 2 -m manual tests/test_manual.py

test-processes: $(VENV)/.dev  ## kills, full disks, memory caps, several devices, and a Dask cluster on loopback
	$(CACHED) $(BIN)/pytest -n 2 --dist loadfile -m processes

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-data: $(VENV)/.dev  ## tests on the research data, which is downloaded unless ABM_DATA holds it
	$(CACHED) $(BIN)/pytest -m real_data

reproduce: $(VENV)/.dev  ## the experiments on the research data, held against their claims
	$(CACHED) $(BIN)/abm reproduce --profile paper --jobs 2 --out out/reproduce

related: $(VENV)/.dev  ## texture, shape and parsing: their offline tests, and their notebooks on built-in data
	$(CACHED) $(BIN)/pytest -n 2 --dist loadfile $(RELATED)
	$(CACHED) $(BIN)/abm reproduce related --profile quick --jobs 2 --out out/related

bench: $(VENV)/.bench  ## race the SciPy, OpenCV and Numba baseline
	$(BIN)/python tests/benchmarks/race.py

timings: $(VENV)/.dev  ## time every function, widget and command, and print the table of docs/performance.md
	$(BIN)/python tests/benchmarks/table.py

lab: $(VENV)/.notebooks  ## open the notebooks, with room for the widgets' uploads
	$(BIN)/jupyter lab notebooks --ServerApp.tornado_settings='{"websocket_max_message_size": 134217728}'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
