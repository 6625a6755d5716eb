# `make demo` and `make test` set up .venv themselves, with the Python that .python-version names.
PYTHON ?= $(shell command -v python || command -v python3)
BIN := .venv/bin
IN_PARALLEL := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test benchmark gpu-check

demo: .venv/has-plot
	$(BIN)/python examples/forecast.py

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(IN_PARALLEL)
	$(IN_PARALLEL) --pretend
	SOFTDTW_LANES=16 $(IN_PARALLEL) -m "not gpu" tests/core/test_properties.py tests/test_steps.py

benchmark: .venv/has-benchmarks
	$(BIN)/python -m benchmarks.cpu

# Installs nothing: it uses the Python on the path, which needs this package's `test` extra.
gpu-check:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU')"
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -q -m gpu -n auto --maxprocesses 12 --dist loadgroup \
	&& $(PYTHON) -m tests.support.triton_cases; tests=$$?; \
	$(PYTHON) -m benchmarks.gpu && exit $$tests

# uv installs torch's gigabytes in a fraction of pip's time.
.venv/has-%: pyproject.toml
	test -x $(BIN)/python || python$(shell cat .python-version) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$*]"
	touch $@
