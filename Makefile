PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint docs bench reproduction studies cluster pins

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("orthoray needs Python 3.11+; try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/orthoray demo

# Idle BLAS threads would spin beside the tests' other processes, and glibc return pages too soon.
test: export OMP_NUM_THREADS := 1
test: export MALLOC_MMAP_THRESHOLD_ := 33554432
test: export MALLOC_TRIM_THRESHOLD_ := 134217728
test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m scripts.job_reference > docs/job-reference.md
	$(BIN)/python -m scripts.python_reference > docs/python-reference.md

reproduction: install
	$(BIN)/python -m scripts.reproduction $(ARGS)

studies: install
	$(BIN)/python -m scripts.studies $(or $(ARGS),runs)

bench: install
	$(BIN)/python -m tests.benchmarks $(ARGS)

pins: install
	$(BIN)/python -m scripts.cluster_pins

cluster: install
	$(BIN)/python -m scripts.cluster_image cluster/gpu.yaml
