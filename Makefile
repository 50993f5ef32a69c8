PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo test test-all lint docs notebooks install test-installs

demo: install
	$(BIN)/fairjax demo --overwrite

test: $(VENV)/.dev
	$(PYTEST) -m 'not long'

test-all: test
	$(PYTEST) -m long

test-installs: $(VENV)/.dev
	FAIRJAX_INSTALLS=wheel,git,oldest $(BIN)/pytest tests/test_install.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/site

notebooks: $(VENV)/.dev
	$(BIN)/python -m benchmarks.notebooks

install: $(VENV)/.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py | $(BIN)/pip
	$(INSTALL) --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml setup.py | $(BIN)/pip
	$(INSTALL) --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
