PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
# The user's uv if there is one, else a copy in .tools.
LOCAL_UV := $(if $(shell command -v uv),,.tools/uv/$(SCRIPTS)/uv)
UV := $(or $(LOCAL_UV),uv)
INSTALL := $(UV) pip install --quiet --python .venv --compile-bytecode -c constraints.txt
ARCHIVE = $(DATA)/efile/2023_TEOS_XML_12A.zip
WORK ?= .benchmarks

.PHONY: install demo test test-slow lint benchmark constraints python

install: | python
	$(UV) tool install --python $(PYTHON_VERSION) --compile-bytecode --reinstall-package pulse990 \
		".$(if $(EXTRAS),[$(EXTRAS)])"

demo: .venv/installed
	$(BIN)/pulse990 demo

test: lint
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -n 2 -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-benchmarks
	@test -d "$(DATA)" || { echo "Name the directory of public data: make benchmark DATA=DIRECTORY"; exit 1; }
	$(BIN)/python benchmarks/reading.py $(ARCHIVE)
	$(BIN)/python benchmarks/extract.py $(DATA)/soi/16eofinextract990.sample.csv
	$(BIN)/python benchmarks/accuracy.py $(DATA)
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/quiet_night.py
	$(BIN)/python benchmarks/large_sources.py $(ARCHIVE) $(WORK)
	$(BIN)/python benchmarks/nccs.py $(ARCHIVE) $(WORK)
	$(BIN)/python benchmarks/scale.py $(WORK) --dask
	$(BIN)/python benchmarks/sampling.py $(WORK)/scale-home

constraints: | python
	$(UV) pip compile --quiet --universal --upgrade --python-version $(PYTHON_VERSION) --extra dev \
		--extra benchmarks --no-header --no-annotate pyproject.toml -o constraints.txt

.tools/uv/$(SCRIPTS)/uv:
	@$(PYTHON) -m venv .tools/uv && $(@D)/python -m pip install --quiet --disable-pip-version-check uv \
		|| { echo "Cannot install uv with $(PYTHON). Install it from https://docs.astral.sh/uv/ and run make again."; exit 1; }

python: $(LOCAL_UV)
	@$(UV) python find --quiet --no-project $(PYTHON_VERSION) >/dev/null 2>&1 \
		|| $(UV) python install --no-bin $(PYTHON_VERSION) \
		|| { echo "pulse990 needs Python $(PYTHON_VERSION), which uv could neither find nor download."; \
		echo "Install it from https://www.python.org/downloads/ or with your package manager, so that python$(PYTHON_VERSION) is on the PATH, and run make again."; exit 1; }

.venv/python-$(PYTHON_VERSION): | python
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) .venv
	touch $@

.venv/installed: .venv/python-$(PYTHON_VERSION) pyproject.toml constraints.txt
	$(INSTALL) -e .
	touch $@

.venv/installed-%: .venv/python-$(PYTHON_VERSION) pyproject.toml constraints.txt
	$(INSTALL) -e ".[$*]"
	touch $@
