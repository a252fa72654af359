# Needs Python 3.11+, make and a C compiler. Each target keeps its own virtual environment in .venvs/.

PYTHON ?= python3
KERNEL_SOURCES := setup.py $(shell find fastcf -name '*.pyx' -o -name '*.pxi' -o -name '*.h')
PACKAGE := $(KERNEL_SOURCES) pyproject.toml MANIFEST.in README.md LICENSE $(shell find fastcf -name '*.py' -o -name '*.pyi')
PYTEST := -m pytest -n logical --dist worksteal
NUMBA_TESTS := $(patsubst %,tests/test_%.py,batches constraints hermitian jobs mccf mccf_conditioning online_filter \
	stationary toeplitz)
CYTHON_TESTS := $(patsubst %,tests/test_%.py,correlate crop features filter_bank match_template nms peaks resampling \
	responses transform)
BASE ?= HEAD

# The environments are installed without bytecode, so each process would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-avx2 test-arm64 test-bounds test-oldest sanitize
.PHONY: bench bench-check compare experiments docs wheel check-wheel clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

demo: .venvs/demo/ready
	.venvs/demo/bin/fastcf demo --force

test: .venvs/check/ready
	.venvs/check/bin/ruff check .
	.venvs/check/bin/ruff format --check .
	.venvs/check/bin/mypy
	.venvs/check/bin/lint-imports --no-cache
	.venvs/check/bin/python $(PYTEST) $(TESTS)

# The Numba kernels are written for the width of the CPU's registers, so a wider CPU never runs this code.
test-avx2: .venvs/check/ready
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma .venvs/check/bin/python $(PYTEST) $(or $(TESTS),$(NUMBA_TESTS))

# The one test left out is too slow under emulation.
test-arm64: .venvs/build/installed
	tools/arm64.sh .venvs/build/bin/python --deselect tests/test_constraints.py::test_float32_on_real_channels \
		$(or $(TESTS),$(NUMBA_TESTS) tests/test_model_files.py $(CYTHON_TESTS))

test-bounds: .venvs/check/ready
	NUMBA_BOUNDSCHECK=1 .venvs/check/bin/python $(PYTEST) $(or $(TESTS),$(NUMBA_TESTS))

test-oldest: .venvs/oldest/ready
	.venvs/oldest/bin/python $(PYTEST) $(TESTS)

bench: .venvs/bench/ready
	.venvs/bench/bin/python -m benchmarks.table

bench-check: .venvs/bench/ready
	.venvs/bench/bin/asv machine --yes
	FASTCF_BENCH_SMALLEST=1 .venvs/bench/bin/asv run --python=same --quick --show-stderr --launch-method=forkserver

compare: .venvs/bench/ready
	@.venvs/bench/bin/python -m tools.compare '$(BASE)' --builder .venvs/build/bin/python \
		$(if $(BENCH),--bench '$(value BENCH)') $(if $(FACTOR),--factor $(FACTOR))

experiments: .venvs/experiments/ready
	.venvs/experiments/bin/python -m experiments

docs: .venvs/docs/ready
	.venvs/docs/bin/sphinx-build -q -E -W --keep-going docs docs/_build

wheel: wheelhouse/.built

check-wheel: wheelhouse/.built
	$(PYTHON) tools/check_wheel.py wheelhouse/*.whl $(or $(TESTS),$(CYTHON_TESTS))

sanitize: .venvs/sanitize/installed
	.venvs/sanitize/bin/python tools/sanitize.py

clean:
	rm -rf .venvs build dist wheelhouse docs/_build *.egg-info .asv/env .asv/html .asv/commits .*_cache fastcf-demo.png
	find fastcf -name '*.so' -delete
	find . -name __pycache__ -not -path './.*' -prune -exec rm -rf {} +

# `build` makes the wheel from the sdist, which shows that the sdist is complete.
wheelhouse/.built: .venvs/wheel/installed $(PACKAGE)
	rm -rf dist wheelhouse *.egg-info
	.venvs/wheel/bin/python -m build
	PATH="$(CURDIR)/.venvs/wheel/bin:$$PATH" auditwheel repair --strip dist/*.whl
	touch $@

# The kernels use the stable ABI, so they are compiled once, in place, for every environment.
build/kernels: $(KERNEL_SOURCES) | .venvs/build/installed
	.venvs/build/bin/python setup.py -q build_ext --inplace
	touch $@

# What an environment holds: by default, the checkout with the extra of the same name.
NEEDS = -e '.[$*]'
FLOORS = $(shell sed -nE '/^dependencies/,/^dask/ s/.*"([a-z-]+)(\[[a-z]+\])?>=([0-9.]+)[",].*/\1==\3/p' pyproject.toml)
BUILD_TOOLS = 'setuptools>=77' 'Cython>=3.1'
.venvs/build/installed: NEEDS = $(BUILD_TOOLS)
.venvs/sanitize/installed: NEEDS = $(BUILD_TOOLS) -e .
# The default editable mode would give an old commit the modules that it lacks from the working tree.
.venvs/bench/installed: NEEDS = -e '.[bench]' --config-settings editable_mode=compat
.venvs/wheel/installed: NEEDS = build 'auditwheel>=6.3' patchelf
.venvs/oldest/installed: NEEDS = -e '.[test]' $(FLOORS)

.PRECIOUS: .venvs/%/installed
.venvs/%/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venvs/$*
	FASTCF_SKIP_KERNELS=1 .venvs/$*/bin/python -m pip install -q --disable-pip-version-check --no-compile $(NEEDS)
	touch $@

.venvs/%/ready: .venvs/%/installed build/kernels
	@touch $@
