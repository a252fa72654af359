"""Compile each Cython kernel once for every instruction set; `fastcf._simd` chooses at run time."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = ["_hog", "_correlate"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
IS_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
VARIANTS = {"avx2": AVX2, "avx512": AVX512} if IS_X86 else {}
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-wrapv", "-ffp-contract=fast"]
GENERATED = Path("build", "cython")


def extension(name, source, flags=()):
    return Extension(
        f"fastcf.{name}",
        [str(source)],
        include_dirs=["fastcf"],
        depends=["fastcf/_vector.h", "fastcf/_cpu.h"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=[*FLAGS, *flags],
        py_limited_api=True,
    )


def variant(kernel, name):
    """Cython names a module after its file, so each variant is a file that includes the kernel."""
    source = GENERATED / f"{kernel}_{name}.pyx"
    if not source.exists():
        GENERATED.mkdir(parents=True, exist_ok=True)
        source.write_text(f'include "{kernel}.pyx"\n')
    return extension(source.stem, source, VARIANTS[name])


class BuildKernels(build_ext):
    def build_extensions(self):
        self.parallel = os.cpu_count()
        if self.compiler.compiler_type == "msvc":  # MSVC lacks the vector extensions of GCC and Clang
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
            for module in self.extensions:
                module.extra_compile_args = [f"/clang:{flag}" for flag in module.extra_compile_args]
        super().build_extensions()


extensions = [extension(name, f"fastcf/{name}.pyx") for name in ["_cpu", "_peaks", *KERNELS]]
extensions += [variant(kernel, name) for kernel in KERNELS for name in VARIANTS]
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
