PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# A file's tests share trained models, and each process needs several GB.
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

.PHONY: install demo test test-all lint

install: $(INSTALLED)

$(INSTALLED): setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q converters legacy_tf1 lockstep_common tf2
	touch $@

demo: install
	$(BIN)/lockstep demo
	rm -rf lockstep_demo/migrated
	cd examples/forecast && $(abspath $(BIN))/lockstep migrate --output=../../lockstep_demo/migrated --also=predict.py train.py

test: install
	$(PYTEST) -m 'not slow'

test-all: install
	$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
