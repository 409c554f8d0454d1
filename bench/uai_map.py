"""`solve` on the UAI competition models, beside the best known energies.

python -m bench.uai_map DATA, where DATA holds uai/reference.csv and the files that it lists.
"""

import argparse
import csv
import time
from pathlib import Path

import perturbmap as pm
from bench.timing import print_header, print_row


def best_energies(data):
    """The path of each model that has a best known energy, and that energy."""
    with open(Path(data) / "uai" / "reference.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["best_energy"]]
    return {Path(data) / "uai" / row["file"]: float(row["best_energy"]) for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print_header("model", "method", "seconds", "energy", "above best known, %", "lower bound", "proved")
    for path, best in best_energies(parser.parse_args().data).items():
        model = pm.read(path)
        start = time.perf_counter()
        found = pm.solve(model, workers=1)
        seconds, excess = time.perf_counter() - start, 100 * (found.energy - best) / abs(best)
        name, proved = f"{path.parent.name}/{path.stem}", "yes" if found.optimal else "no"
        print_row(name, found.method, seconds, found.energy, f"{excess:.3f}", found.lower_bound, proved)


if __name__ == "__main__":
    main()
