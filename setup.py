"""Builds csrc/ into one static library and links each binding in perturbmap/_core against it."""

import os
import shlex
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Without contraction every instruction set rounds alike, so a seed gives the same draws on all.
UNIX_FLAGS = [
    *("-std=gnu11", "-O3", "-g0", "-fno-wrapv", "-fvisibility=hidden", "-pthread", "-Wall", "-Wextra"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
]
UNIX_PATHS = {
    "avx2": ["-mavx2"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"],
}
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise"]
MSVC_PATHS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}

# These come last, and so win: for sanitizers, debugging and -Werror.
EXTRA_FLAGS = shlex.split(os.environ.get("PERTURBMAP_CFLAGS", ""))
# Free-threaded Python has no stable ABI.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildCore(build_ext):
    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        flags, paths = (MSVC_FLAGS, MSVC_PATHS) if msvc else (UNIX_FLAGS, UNIX_PATHS)
        # A build for this machine alone has nothing to choose at run time, and takes a third of the time.
        if sysconfig.get_platform().endswith(("x86_64", "amd64")) and "-march=native" not in EXTRA_FLAGS:
            flags = [*flags, "-DPM_X86_PATHS"]
        else:
            paths = {}
        if msvc:
            self.compiler.initialize()

        def compile_for(source: str, path: str) -> str:
            return self.compiler.compile(
                [source],
                output_dir=os.path.join(self.build_temp, path),
                macros=[("PM_ISA_NAME", path)],
                include_dirs=["csrc"],
                extra_postargs=flags + paths.get(path, []) + EXTRA_FLAGS,
            )[0]

        jobs = [(source, "baseline") for source in sorted(glob("csrc/*/*.c"))]
        jobs += [(source, path) for source in sorted(glob("csrc/*/*.isa.c")) for path in paths]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_for, *zip(*jobs, strict=True)))
        library = self.compiler.library_filename("pmcore", output_dir=self.build_temp)
        if os.path.exists(library):
            os.remove(library)
        self.compiler.create_static_lib(objects, "pmcore", output_dir=self.build_temp)
        for extension in self.extensions:
            extension.extra_objects = [library]
            extension.depends = [library]
            # Bindings choose among the kernels too.
            extension.define_macros = [*extension.define_macros, *[("PM_X86_PATHS", None)] * bool(paths)]
            extension.extra_compile_args = ["/std:c11"] if msvc else ["-O1", "-g0"]
            extension.extra_link_args = [] if msvc else ["-pthread", "-lm", *EXTRA_FLAGS]
        self.parallel = os.cpu_count()
        super().build_extensions()


bindings = Extension(
    "*",
    ["perturbmap/_core/*.pyx"],
    include_dirs=["csrc"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
    py_limited_api=ABI3,
)
setup(
    ext_modules=cythonize([bindings], build_dir="build", language_level=3),
    cmdclass={"build_ext": BuildCore},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
