PYTHON ?= python3
OUT ?= out/quick
BIN := .venv/bin

.PHONY: study install test test-lens3 lint benchmark

study: install
	$(BIN)/carrylens study --out $(OUT) $(ARGS)

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make test` has TransformerLens 4. Version 3.9 needs an environment of its own.
test-lens3: .venv-benchmark/.installed
	.venv-benchmark/bin/pytest tests/exchange/test_lens.py

benchmark: .venv-benchmark/.installed
	.venv-benchmark/bin/python benchmarks/speed.py $(ARGS)

.venv-benchmark/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-benchmark
	.venv-benchmark/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	touch $@
