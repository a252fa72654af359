# Needs Python 3.11+, make and a C compiler. Each target keeps its own virtual environment in .venvs/.

PYTHON ?= python3
KERNEL_SOURCES := setup.py $(shell find fastcf -name '*.pyx' -o -name '*.pxi' -o -name '*.h')
PACKAGE := $(KERNEL_SOURCES) pyproject.toml MANIFEST.in README.md LICENSE $(shell find fastcf -name '*.py' -o -name '*.pyi')
ASV := .venvs/bench/bin/asv

.PHONY: demo test test-avx2 test-oldest bench bench-check compare experiments docs wheel check-wheel sanitize clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

demo: .venvs/demo/ready
	.venvs/demo/bin/fastcf demo

test: .venvs/check/ready
	.venvs/check/bin/ruff check .
	.venvs/check/bin/ruff format --check .
	.venvs/check/bin/mypy
	.venvs/check/bin/lint-imports --no-cache
	.venvs/check/bin/python -m pytest $(TESTS)

# The Numba kernels are written for the width of the CPU's registers, so a wider CPU never runs this code.
test-avx2: .venvs/check/ready
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma .venvs/check/bin/python -m pytest \
		tests/test_hermitian.py tests/test_mccf.py tests/test_stationary.py tests/test_toeplitz.py

test-oldest: .venvs/oldest/ready
	.venvs/oldest/bin/python -m pytest $(TESTS)

bench: .venvs/bench/ready
	.venvs/bench/bin/python -m benchmarks.table

bench-check: .venvs/bench/ready
	$(ASV) machine --yes
	FASTCF_BENCH_SMALLEST=1 $(ASV) run --python=same --quick --show-stderr

compare: .venvs/bench/ready
	$(if $(BASE),,$(error usage: make compare BASE=<commit> [BENCH=<regex>]))
	$(ASV) machine --yes
	$(ASV) continuous --factor 1.5 --show-stderr $(if $(BENCH),--bench '$(value BENCH)') '$(BASE)' HEAD

experiments: .venvs/experiments/ready
	.venvs/experiments/bin/python -m experiments

docs: .venvs/docs/ready
	.venvs/docs/bin/sphinx-build -q -E -W --keep-going docs docs/_build

wheel: wheelhouse/.built

check-wheel: wheelhouse/.built
	$(PYTHON) tools/check_wheel.py wheelhouse/*.whl $(TESTS)

sanitize: .venvs/sanitize/installed
	.venvs/sanitize/bin/python tools/sanitize.py

clean:
	rm -rf .venvs build dist wheelhouse docs/_build *.egg-info .asv/env .asv/html .*_cache fastcf/*.so fastcf/*/*.so fastcf-demo.png
	find . -name __pycache__ -not -path './.*' -prune -exec rm -rf {} +

# `build` makes the wheel from the sdist, which shows that the sdist is complete.
wheelhouse/.built: .venvs/wheel/installed $(PACKAGE)
	rm -rf dist wheelhouse *.egg-info
	.venvs/wheel/bin/python -m build
	PATH="$(CURDIR)/.venvs/wheel/bin:$$PATH" auditwheel repair --strip dist/*.whl
	touch $@

# The kernels use the stable ABI, so they are compiled once, in place, for every environment.
build/kernels: .venvs/build/installed $(KERNEL_SOURCES)
	.venvs/build/bin/python setup.py -q build_ext --inplace
	touch $@

# What an environment holds: by default, the checkout with the extra of the same name.
NEEDS = -e '.[$*]'
FLOORS = $(shell sed -nE '/^dependencies/,/^dask/ s/.*"([a-z-]+)(\[[a-z]+\])?>=([0-9.]+)".*/\1==\3/p' pyproject.toml)
.venvs/build/installed: NEEDS = 'setuptools>=77' 'Cython>=3.1'
.venvs/sanitize/installed: NEEDS = 'setuptools>=77' 'Cython>=3.1' -e .
.venvs/wheel/installed: NEEDS = build 'auditwheel>=6.3' patchelf
.venvs/oldest/installed: NEEDS = -e '.[test]' $(FLOORS)

.PRECIOUS: .venvs/%/installed
.venvs/%/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venvs/$*
	FASTCF_SKIP_KERNELS=1 .venvs/$*/bin/python -m pip install -q --disable-pip-version-check --no-compile $(NEEDS)
	touch $@

.venvs/%/ready: .venvs/%/installed build/kernels
	@touch $@
