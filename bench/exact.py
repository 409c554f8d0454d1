"""Exact ln Z beside pyGMs. With a directory, also every .PR and .MAR result that lies under it."""

import math
import sys
import time
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pygms

import perturbmap as pm
from bench.timing import best_time, print_header, print_row
from tests.models import glass
from tests.oracles import edge_tables

LARGEST_FOR_PEER = 18


def peer_log_z(factors: list[pygms.Factor], order: list[int]) -> float:
    """Sums weights, not their logarithms: that is its faster way, and these models do not overflow."""
    model = pygms.GraphModel(factors)
    model.eliminate(order, "sum")
    return math.log(model.joint().sum())


def compare_on_grid(side: int) -> None:
    model = glass((side, side), 1.0, mixed=True)
    ours = [
        best_time(lambda call=call, workers=workers: call(model, "exact", workers=workers), 4, 4)
        for call, workers in [
            (pm.log_partition, 1),
            (pm.log_partition, -1),
            (pm.marginals, -1),
            (pm.solve, -1),
        ]
    ]
    peer: list[object] = ["not run"] * 3
    if side <= LARGEST_FOR_PEER:
        spins = [pygms.Var(i, 2) for i in range(model.n_variables)]
        factors = [pygms.Factor([spins[i]], np.exp(-row)) for i, row in enumerate(model.unary.reshape(-1, 2))]
        for (i, j), table in zip(model.edges, edge_tables(model), strict=True):
            factors.append(pygms.Factor([spins[i], spins[j]], np.exp(-table)))
        rows = list(range(model.n_variables))
        diagonals = sorted(rows, key=lambda i: i // side + i % side)
        truth = pm.log_partition(model, "exact").estimate
        assert math.isclose(peer_log_z(factors, diagonals), truth, rel_tol=1e-10)
        by_rows, by_diagonals = (best_time(lambda o=o: peer_log_z(factors, o)) for o in (rows, diagonals))
        peer = [1e3 * by_rows, 1e3 * by_diagonals, f"{by_rows / ours[0]:.0f}x, {by_diagonals / ours[0]:.0f}x"]
    print_row(f"{side}x{side}", *(1e3 * seconds for seconds in ours), *peer)


def digits_off(found: list[float], published: list[str]) -> float:
    """The largest difference, in units of the last published digit of six."""
    units = [10.0 ** (Decimal(token).adjusted() - 5) if float(token) else 1e-6 for token in published]
    return float(np.max(np.abs(np.subtract(found, np.array(published, float))) / units))


def check_published(result: Path) -> None:
    path = result.with_suffix("")
    evidence, marginals = Path(f"{path}.evid"), Path(f"{path}.MAR")
    with warnings.catch_warnings(action="ignore"):
        model = pm.read(path, evidence=evidence if evidence.exists() else None)
    cells: list[object] = []
    try:
        start = time.perf_counter()
        log10_z = pm.log_partition(model, "exact").estimate / math.log(10)
        cells += [digits_off([log10_z], result.read_text().split()[-1:]), time.perf_counter() - start]
        if marginals.exists():
            start = time.perf_counter()
            rows = zip(pm.marginals(model, "exact").probabilities, model.label_counts, strict=True)
            found = [value for row, count in rows for value in (count, *row[:count])]
            cells += [digits_off(found, marginals.read_text().split()[2:]), time.perf_counter() - start]
    except (pm.TooLargeError, pm.InfeasibleError) as error:
        cells.append(error)
    print_row(path.stem, *cells, *[""] * (4 - len(cells)))


def main() -> None:
    ours = ("ln Z, 1 thread (ms)", "ln Z (ms)", "marginals (ms)", "MAP (ms)")
    print_header("grid", *ours, "pyGMs by rows (ms)", "pyGMs by diagonals (ms)", "speed-up, 1 thread")
    for side in (10, 16, 18, 20, 22):
        compare_on_grid(side)
    for directory in sys.argv[1:]:
        print_header("file", "log10 Z, off in digit 6", "seconds", "marginals, off in digit 6", "seconds")
        for result in sorted(Path(directory).rglob("*.PR")):
            check_published(result)


if __name__ == "__main__":
    main()
