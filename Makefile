# Every target sets up what it needs in .venv. All that it asks for is Python 3.11 or later and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := setup.py pyproject.toml $(wildcard csrc/*/* perturbmap/_core/*.pyx perturbmap/_core/*.pxd)

# Those that can be run as programs. Choose some with: make bench BENCHES="cuts files"
BENCHES ?= $(basename $(notdir $(shell grep -l '^if __name__ == "__main__"' bench/*.py)))

SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZED := build/sanitized
RUN_SANITIZED := LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$(SANITIZED):. $(BIN)/python -P

.PHONY: demo test lint bench sanitize fuzz wheel clean
.PRECIOUS: .venv/extra-%
.NOTPARALLEL:

demo: .venv/extra-vision .venv/core
	$(BIN)/perturbmap demo -o demo-output

test: .venv/extra-test .venv/core
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadgroup

lint: .venv/extra-lint .venv/extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/extra-bench .venv/core
	for name in $(BENCHES); do $(BIN)/python -m bench.$$name || exit; done

# The next two need gcc on Linux.
sanitize: .venv/extra-test $(SANITIZED)/built
	$(RUN_SANITIZED) -c 'import perturbmap; assert "$(SANITIZED)" in perturbmap.__file__'
	$(RUN_SANITIZED) -m pytest -q --capture=sys -n 2 -o pythonpath= tests/test_properties.py tests/io

SECONDS_OF_FUZZING ?= 600
fuzz: .venv/extra-test $(SANITIZED)/built
	$(RUN_SANITIZED) -m tests.io.fuzz $(SECONDS_OF_FUZZING)

# Linux only; cibuildwheel.toml covers the other platforms.
wheel: .venv/bin/python
	$(PIP) build abi3audit auditwheel patchelf
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair dist/*.whl
	$(BIN)/abi3audit --strict wheelhouse/*.whl

clean:
	rm -rf .venv build dist wheelhouse demo-output *.egg-info perturbmap/_core/*.so

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/core: $(SOURCES) | .venv/bin/python
	$(PIP) --editable .
	touch $@

# The package is installed by now, so pip only adds what the extra needs, and compiles nothing.
.venv/extra-%: pyproject.toml | .venv/core
	$(PIP) 'perturbmap[$*]'
	touch $@

$(SANITIZED)/built: $(SOURCES) $(wildcard perturbmap/*.py perturbmap/*/*.py) | .venv/bin/python
	$(PIP) 'setuptools>=77' 'Cython>=3.1'
	CC=gcc PERTURBMAP_CFLAGS="-O1 -g1 $(SANITIZERS)" \
		$(BIN)/python setup.py --quiet build --build-lib $(SANITIZED) --build-temp $(SANITIZED)-objects
	touch $@
