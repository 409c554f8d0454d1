"""Every method's error and time, with default options, against exact inference."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import perturbmap as pm
from bench.timing import print_header, print_row
from perturbmap.inference.choose import MARGINAL_METHODS, PARTITION_METHODS, SAMPLE_METHODS
from perturbmap.solvers.choose import SOLVERS
from tests.models import glass, paper_glass
from tests.oracles import enumerate_model

N_SAMPLES = 30_000
MODELS = {
    "attractive 10x10, C = 1": paper_glass(1),
    "mixed 10x10, C = 3": paper_glass(3, mixed=True),
    "Potts 8x8, 4 labels": pm.MRF.grid(np.random.default_rng(0).normal(size=(8, 8, 4)), weights=1.0),
}
SMALL_MODELS = {
    "attractive 3x3, C = 1": glass((3, 3), 1.0),
    "mixed 3x3, C = 2": glass((3, 3), 2.0, mixed=True),
    "Potts 2x3, 3 labels": pm.MRF.grid(np.random.default_rng(0).normal(size=(2, 3, 3)), weights=1.0),
}


def tabulate(
    title: str,
    models: dict[str, pm.MRF],
    methods: Iterable[str],
    call: Callable[[pm.MRF, str], Any],
    describe: Callable[[pm.MRF, Any, Any], str],
) -> None:
    """`describe` takes a model, a method's result and the exact method's."""
    truths = [call(model, "exact") for model in models.values()]
    print_header(title, *(cell for name in models for cell in (name, "ms")))
    for method in methods:
        cells: list[object] = []
        for model, truth in zip(models.values(), truths, strict=True):
            try:
                start = time.perf_counter()
                result = call(model, method)
                seconds = time.perf_counter() - start
                cells += [describe(model, result, truth), 1e3 * seconds]
            except pm.NotApplicableError:
                cells += ["does not apply", ""]
        print_row(method, *cells)


def excess_energy(_: pm.MRF, found: pm.Solution, truth: pm.Solution) -> str:
    return f"{found.energy - truth.energy:.2f}" + ", proved" * found.optimal


def log_z_errors(_: pm.MRF, found: pm.LogPartition, truth: pm.LogPartition) -> str:
    return "{:+.3f} [{:+.2f}, {:+.2f}]".format(
        *np.array([found.estimate, found.lower, found.upper]) - truth.estimate
    )


def marginal_error(_: pm.MRF, found: pm.Marginals, truth: pm.Marginals) -> str:
    return f"{np.abs(found.probabilities - truth.probabilities).sum(axis=-1).mean() / 2:.4f}"


def sample_distance(model: pm.MRF, found: pm.Samples, _: pm.Samples) -> str:
    p = np.exp(-enumerate_model(model)[1])
    cells = np.ravel_multi_index(found.labels.reshape(N_SAMPLES, -1).T, model.label_counts.ravel())
    return f"{np.abs(np.bincount(cells, minlength=len(p)) / N_SAMPLES - p / p.sum()).sum() / 2:.3f}"


def main() -> None:
    tabulate("solve: energy above the least", MODELS, SOLVERS, pm.solve, excess_energy)
    tabulate(
        "log_partition: error [lower, upper]",
        MODELS,
        PARTITION_METHODS,
        lambda model, method: pm.log_partition(model, method, rng=0),
        log_z_errors,
    )
    tabulate(
        "marginals: mean total variation",
        MODELS,
        MARGINAL_METHODS,
        lambda model, method: pm.marginals(model, method, rng=0),
        marginal_error,
    )
    tabulate(
        f"sample: total variation of {N_SAMPLES:,}",
        SMALL_MODELS,
        SAMPLE_METHODS,
        lambda model, method: pm.sample(model, N_SAMPLES, method, rng=0),
        sample_distance,
    )


if __name__ == "__main__":
    main()
