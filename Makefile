PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs samplers benchmarks

demo: .venv/base
	$(BIN)/unswitch relabel src/unswitch/examples/data/stan_gmm/chain_*.csv

test: .venv/test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, with search and the reference. A broken link fails the build.
docs: .venv/docs
	rm -rf build/site docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/site
	@echo Open build/site/index.html

# The recipes against the real samplers. Stan's needs CmdStan, and JAGS's needs jags on the PATH.
samplers: .venv/test .venv/samplers
	$(BIN)/pytest -q -m samplers

benchmarks: .venv/test .venv/benchmarks
	$(BIN)/python benchmarks/speed.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
