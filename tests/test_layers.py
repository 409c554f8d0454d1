"""Imports run one way, and `import perturbmap` brings in nothing slow or optional."""

import ast
import subprocess
import sys
from pathlib import Path

import perturbmap

PACKAGE = Path(perturbmap.__file__).parent
LAYERS = ["model", "solvers", "perturbation", "inference", "learn"]
OUTER = ["io", "vision", "plot", "tricks"]
# A part may import those of its own rank or below. The private modules at the top have rank 0.
RANKS = {name: rank for rank, name in enumerate(LAYERS, 1)} | dict.fromkeys(OUTER, 6)
RANKS |= dict.fromkeys(["__init__", "cli", "__main__"], 7)


def rank(part):
    return 0 if part.startswith("_") and not part.startswith("__") else RANKS[part]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{name}" for name in names]
        for top, part, *_ in (f"{name}.__init__".split(".") for name in names):
            if top == "perturbmap":
                is_module = (PACKAGE / part).is_dir() or (PACKAGE / f"{part}.py").exists()
                yield part if is_module else "__init__"


def test_imports_run_one_way():
    imports = {
        (path.relative_to(PACKAGE).with_suffix("").parts, part)
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
    }
    assert (("solvers", "choose"), "model") in imports
    assert not [(source, part) for source, part in imports if rank(part) > rank(source[0])]


def test_importing_the_package_and_its_commands_loads_only_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import perturbmap.cli
from perturbmap import *
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {name for name in loaded.stdout.split() if "cython" not in name.lower()} - {"numpy"} == {
        "perturbmap"
    }


def test_every_public_name_is_listed_and_loads():
    assert set(perturbmap.__all__) <= set(dir(perturbmap))
    assert all(getattr(perturbmap, name).__name__.endswith(name) for name in perturbmap.__all__)
    assert not hasattr(perturbmap, "absent")
