#!/usr/bin/env bash
# Usage, from the checkout: arm64.sh HOST_PYTHON PYTEST_ARGUMENTS...
# Cross-build for Linux on arm64 and run tests under QEMU. HOST_PYTHON needs setuptools and Cython.
set -euo pipefail

host_python=$1
shift
prefix=$PWD/.venvs/arm64
work=$PWD/build/arm64

require_programs() {
    for program in aarch64-linux-gnu-gcc qemu-aarch64-static micromamba; do
        if ! command -v "$program" >/dev/null; then
            echo "$program is missing: see docs/deployment.md" >&2
            exit 1
        fi
    done
}

install_python() {
    rm -rf "$prefix"
    micromamba create -qy -p "$prefix" --platform linux-aarch64 --override-channels -c conda-forge --no-pyc python=3.11
    # With -0, sys.executable is this script, so the tests' child processes are emulated too.
    cat >"$prefix/bin/emulated-python" <<END
#!/bin/sh
exec qemu-aarch64-static -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "\$0" "$prefix/bin/python3.11" "\$@"
END
    chmod +x "$prefix/bin/emulated-python"
}

install_dependencies() {
    "$host_python" -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
        <pyproject.toml >"$prefix/requirements.txt"
    "$host_python" -m pip install -q --disable-pip-version-check --no-compile --only-binary=:all: --python-version 3.11 \
        --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 \
        --upgrade --target "$prefix/lib/python3.11/site-packages" \
        -r "$prefix/requirements.txt" pytest scikit-image
}

cross_build() {
    rm -rf "$work/tests" "$work/docs"
    find "$work" -name '*.py' -delete 2>/dev/null || true  # a deleted module must not linger; compiled kernels may
    _PYTHON_HOST_PLATFORM=linux-aarch64 CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
        CFLAGS="-DNDEBUG -I$prefix/include/python3.11" "$host_python" setup.py -q build --build-lib "$work"
    cp -r tests docs pyproject.toml "$work"
}

require_programs
if [ ! "$prefix/installed" -nt pyproject.toml ]; then
    install_python
    install_dependencies
    touch "$prefix/installed"
fi
cross_build
cd "$work"
PYTHONPATH=$work exec "$prefix/bin/emulated-python" -m pytest "$@"
