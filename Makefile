VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PYTHON ?= $(shell for python in python3.12 python3.13 python3.14 python3 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$python && break; done)

.PHONY: demo test lint docs notebooks benchmark pins

demo: $(READY)
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning, such as a broken link or anchor, fails the build.
docs: $(READY)
	rm -rf output/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir output/site/.doctrees . output/site/html
	@echo "Open output/site/html/docs/index.html"

notebooks: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" jupyter nbconvert --execute --inplace \
		--ExecutePreprocessor.record_timing=False $(or $(NOTEBOOKS),notebooks/*.ipynb)

benchmark: $(READY)
	$(BIN)/python -m benchmarks

# Rewrites requirements.txt with the newest versions that pyproject.toml allows.
pins: $(READY)
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.12 --upgrade \
		--no-header --no-annotate --quiet --output-file requirements.txt

$(READY): pyproject.toml requirements.txt
	@test -n "$(PYTHON)" || { echo "bmc-ppl needs Python 3.12 or newer, and none is on PATH." \
		"Install one, or run: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.txt --editable .
	@touch $@
