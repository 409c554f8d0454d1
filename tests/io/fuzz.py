"""Feeds damaged files to the reader: `python -m tests.io.fuzz SECONDS`, or `make fuzz` under the sanitizers.

A file must be refused with a one-line ValueError, or give the Z that a plain reading of its text does.
"""

import math
import random
import re
import sys
import tempfile
import time
import warnings
from collections import Counter
from decimal import Context
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

import perturbmap as pm
from tests import oracles
from tests.io.examples import SMALL, of_every_kind, random_factors

WORDS = [
    *b"0 1 2 3 7 -1 -0 +1 1.0 2e0 . e - 1e 1e+ .5 5. 1d2 inf -inf nan 0x1 1_0 1,5 # 65536 65537".split(),
    *b"2147483647 2147483648 4294967297 1e308 1e-320 1e400 1e-400 1e100 -1e100 1e101 MARKOV".split(),
    *(b"", b"\0", b"\xff", b"\r", b"\x1a", b"9" * 400, b"1e-" + b"9" * 400, b"." + b"0" * 400 + b"1"),
]


def damaged(rng, content):
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        place, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        words = content.split(b" ")
        which = rng.randrange(len(words))
        content = rng.choice([
            b" ".join([*words[:which], rng.choice(WORDS), *words[which + rng.randrange(2) :]]),
            b" ".join([*words[:which], rng.choice(WORDS + words), *words[which + 1 :]]),
            content[:place] + rng.randbytes(1) + content[place + 1 :],
            content[:place] + rng.choice(WORDS) + content[place:],
            content[:place] + content[other:],
        ])  # fmt: skip
    return content


def plain_log_z(content, logarithms):
    """ln Z, and the size of the largest term, by the format's definition and nothing of the package's."""
    text = re.sub(rb"#[^\r\n]*", b" ", content).replace(b"\x1a", b" ")
    words = (word.decode().lower().replace("d", "e") for word in text.split()[1:])

    def integers(count):
        return [int(float(next(words))) for _ in range(count)]

    def logarithm(word):
        digits, _, exponent = word.partition("e")
        mantissa = Context().create_decimal(digits)
        return float(mantissa.ln()) + float(exponent or 0) * math.log(10) if mantissa else -math.inf

    counts = integers(*integers(1))
    scopes = [integers(*integers(1)) for _ in range(*integers(1))]
    labels, total, scale = np.indices(counts), np.zeros(counts), 1.0
    for scope in scopes:
        table = np.array([(float if logarithms else logarithm)(next(words)) for _ in range(*integers(1))])
        scale = max(scale, np.abs(table[np.isfinite(table)]).max(initial=0))
        total += table.reshape([counts[i] for i in scope])[tuple(labels[scope])]
    return logsumexp(total), scale


def try_one(seed, folder):
    rng = random.Random(seed)
    suffix = rng.choice([".uai"] * 10 + [".lg"] * 5 + [".uai.gz", ".lg.xz", ".npz"])
    path, evidence = folder / f"m{suffix}", None
    if suffix in (".uai", ".lg"):
        content = rng.choice([SMALL, random_factors(np.random.default_rng(seed), n_factors=3)[0]]).encode()
    else:
        pm.write(rng.choice(list(of_every_kind().values())), path)
        content = path.read_bytes()
    if rng.random() < 0.1:
        evidence = folder / "m.evid"
        evidence.write_bytes(damaged(rng, rng.choice([b"2 0 0 1 0", b"1\n1 2 0"])))
    else:
        content = damaged(rng, content)
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = pm.read(path, evidence)
    except ValueError as error:
        assert str(error).startswith(str(folder)) and "\n" not in str(error), error
        return "refused"
    if evidence or suffix not in (".uai", ".lg") or math.prod(model.label_counts.tolist()) > 10**4:
        model.energy(np.zeros(model.shape, int))
        return "read"
    expected, scale = plain_log_z(content, suffix == ".lg")
    assert math.isclose(oracles.log_z(model), expected, abs_tol=1e-12 * scale), content
    return "compared"


if __name__ == "__main__":
    warnings.simplefilter("error")
    outcomes, deadline = Counter(), time.process_time() + float(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        try:
            while time.process_time() < deadline:
                outcomes[try_one(outcomes.total(), Path(folder))] += 1
        finally:
            print(f"stopped at seed {outcomes.total()}: {dict(outcomes)}")
