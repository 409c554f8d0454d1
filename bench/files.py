"""Reading and writing model files of about 10 MB, beside pyGMs' reader."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pygms

import perturbmap as pm
from bench.timing import best_time, print_header, print_row


def models() -> dict[str, pm.MRF]:
    rng = np.random.default_rng(0)
    chain = np.stack([np.arange(330), np.arange(1, 331)], axis=1)
    return {
        "220x220, 2 labels": pm.MRF.grid(rng.random((220, 220, 2)), weights=rng.random((2, 220, 220))),
        "chain, 40 labels": pm.MRF(rng.random((331, 40)), chain, rng.random((330, 40, 40))),
    }


def main() -> None:
    print_header("model", "format", "MB", "write (s)", "read (s)", "pyGMs read (s)")
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models().items():
            for suffix in (".uai", ".lg", ".uai.gz", ".npz"):
                path = Path(folder, f"model{suffix}")
                writing = best_time(partial(pm.write, model, path))
                reading = best_time(partial(pm.read, path))
                peer = best_time(partial(pygms.readUai, str(path))) if suffix == ".uai" else ""
                print_row(name, suffix, path.stat().st_size / 1e6, writing, reading, peer)


if __name__ == "__main__":
    main()
