"""Compile each Cython kernel once for every instruction set; `fastcf._runtime.simd` chooses at run time."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PLAIN_MODULES = ["_runtime/_cpu", "_runtime/_runner", "geometry/_overlaps", "features/_colour_cells"]
SIMD_MODULES = ["_hog", "spectral/_steps", "features/_warp", "correlation/_peaks", "correlation/_correlate"]
SIMD_MODULES += ["models/detector/_refine"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
# On macOS, ARCHFLAGS overrides the architectures that Python itself was built for.
TARGET = (sys.platform == "darwin" and os.environ.get("ARCHFLAGS")) or sysconfig.get_platform()
IS_X86 = any(name in TARGET for name in ("x86_64", "amd64", "universal2"))
IS_UNIVERSAL = IS_X86 and ("universal2" in TARGET or "arm64" in TARGET)
VARIANTS = {"avx2": AVX2, "avx512": AVX512} if IS_X86 else {}
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-ffp-contract=fast"]
GENERATED = Path("build", "cython")


def extension(name, source, flags=()):
    return Extension(
        "fastcf." + name.replace("/", "."),
        [str(source)],
        include_dirs=["fastcf/_runtime"],
        depends=["fastcf/_runtime/_vector.h", "fastcf/_runtime/_cpu.h", "setup.py"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=[*FLAGS, *flags],
        py_limited_api=True,
    )


def variant(kernel, name):
    """Cython names a module after its file, so each variant is a file that includes the kernel."""
    source = GENERATED / f"{kernel}_{name}.pyx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(f'include "{kernel}.pyx"\n')
    flags = VARIANTS[name]
    if IS_UNIVERSAL:  # the arm64 half would refuse them
        flags = [word for flag in flags for word in ("-Xarch_x86_64", flag)]
    return extension(f"{kernel}_{name}", source, flags)


class BuildKernels(build_ext):
    def build_extensions(self):
        self.parallel = os.cpu_count()
        if self.compiler.compiler_type == "msvc":  # MSVC lacks the vector extensions of GCC and Clang
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
            for module in self.extensions:
                module.extra_compile_args = [f"/clang:{flag}" for flag in module.extra_compile_args]
        else:  # some Pythons pass on their own library folder, which has no place in a wheel
            self.compiler.linker_so = [word for word in self.compiler.linker_so if not word.startswith("-Wl,-rpath")]
        super().build_extensions()


extensions = [extension(name, f"fastcf/{name}.pyx") for name in PLAIN_MODULES + SIMD_MODULES]
extensions += [variant(kernel, name) for kernel in SIMD_MODULES for name in VARIANTS]
if os.environ.get("FASTCF_SKIP_KERNELS"):  # the Makefile compiles them once for all its environments
    extensions = []
setup(
    ext_modules=cythonize(
        extensions,
        build_dir=str(GENERATED),
        include_path=["fastcf"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
