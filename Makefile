PYTHON ?= python3
OUT ?= out/quick
BIN := .venv/bin
OLDEST := .venv-oldest
# The install compiles nothing, so each module must be free to cache its bytecode when first used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: study findings order subtraction install test test-oldest test-lens3 lint benchmark

study: install
	$(BIN)/carrylens study --out $(OUT) $(ARGS)

# The full study, a second route to its verdicts, and from those the tables of docs/findings.md.
findings: install
	$(BIN)/carrylens study --preset full --out out/full
	$(BIN)/python findings/check.py out/full
	$(BIN)/python findings/publish.py out/full

# The order study, and from it the table and the figures of docs/order.md.
order: install
	$(BIN)/carrylens study --preset order --out out/order
	$(BIN)/python findings/publish_order.py out/order

# The figures and findings of docs/subtraction.md, which it prints.
subtraction: install
	for run in subtract-1 subtract-2 subtract-3 mixed-1 mixed-2 mixed-3; do \
		$(BIN)/carrylens train --preset $${run%-*} --seed $${run#*-} --threads 1 --out out/$$run || exit; \
	done
	for run in out/subtract-[123]; do \
		$(BIN)/carrylens evaluate $$run --distribution enriched --questions 1000000 || exit; \
	done
	for run in out/mixed-[123]; do \
		$(BIN)/carrylens evaluate $$run --distribution enriched --questions 2000000 || exit; \
	done
	$(BIN)/python findings/subtraction_order.py out/subtraction-order
	$(BIN)/python findings/subtraction_sharing.py out/subtraction-sharing out/mixed-[123]
	$(BIN)/python findings/subtraction_start.py out/subtraction-start

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

# ARGS=--slow adds the full-size repeats of a few tests.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A small study, up to its report, from a wheel on the oldest dependencies that we allow.
test-oldest: export OMP_NUM_THREADS = 1
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) .ci/oldest.py > $(OLDEST)/oldest.txt
	$(OLDEST)/bin/python -m pip wheel --quiet --no-deps --wheel-dir $(OLDEST) .
	$(OLDEST)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt \
		--constraint $(OLDEST)/oldest.txt $(OLDEST)/carrylens-*.whl
	$(OLDEST)/bin/carrylens study --digits 2 --steps 1000 --set d_model=32 --set d_mlp=64 \
		--seeds 2 --jobs 1 --out $(OLDEST)/study > $(OLDEST)/study.txt
	test -s $(OLDEST)/study/report.html

# `make test` has TransformerLens 4. Version 3.9 needs an environment of its own.
test-lens3: .venv-benchmark/.installed
	.venv-benchmark/bin/pytest tests/exchange/test_lens.py

benchmark: .venv-benchmark/.installed
	.venv-benchmark/bin/python benchmarks/speed.py $(ARGS)

.venv-benchmark/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-benchmark
	.venv-benchmark/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	touch $@
