PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed .venv/.compiled

.PHONY: install demo test segment sample predict overlay train evaluate bench

install: $(READY)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# numba keeps a compiled function until its own file changes, even if one that it calls has.
.venv/.compiled: $(shell grep -rl --include='*.py' mdss.jit python/mdss) | .venv/.installed
	find python/mdss -name '*.nb[ic]' -delete
	touch $@

demo train evaluate: $(READY)
	$(BIN)/mdss $@

# The shell reads PROJECT from the environment, so that any folder name stays one word.
export PROJECT
segment sample predict overlay: $(READY)
	$(BIN)/mdss $@ --project "$${PROJECT:?name a folder of projects/, as in: make $@ PROJECT=ysm}"

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2

bench: $(READY)
	cd python && ../$(BIN)/python -m benchmarks.speed
