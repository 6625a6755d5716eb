# `make demo` and `make test` set up .venv themselves, with the release of torch that CI uses.
PYTHON ?= $(shell command -v python || command -v python3)
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test benchmark gpu-check

demo: .venv/has-plot
	$(BIN)/python examples/forecast.py

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal --pretend

benchmark: .venv/has-benchmarks
	$(BIN)/python -m benchmarks.cpu

# Installs nothing: it uses the Python on the path, which needs this package's `test` extra.
gpu-check:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU')"
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -q -m gpu -n auto --maxprocesses 12 --dist loadgroup \
	&& $(PYTHON) -m tests.support.triton_cases; tests=$$?; \
	$(PYTHON) -m benchmarks.gpu && exit $$tests

.venv/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[$*]"
	touch $@
