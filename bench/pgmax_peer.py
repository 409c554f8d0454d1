"""Seconds per PGMax iteration on the saved grid model given as argument. Runs in PGMax's own environment."""

import functools
import sys

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

from bench.timing import best_time


def main():
    saved = np.load(sys.argv[1])
    unary, n_iterations = saved["unary"], int(saved["n_iterations"])
    variables = vgroup.NDVarArray(num_states=unary.shape[1], shape=(len(unary),))
    graph = fgraph.FactorGraph(variable_groups=variables)
    pairs = [[variables[i], variables[j]] for i, j in saved["edges"].tolist()]
    graph.add_factors(fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=-saved["table"]))
    solver = infer.build_inferer(graph.bp_state, backend="bp")
    start = solver.init(evidence_updates={variables: -unary})
    for temperature in (0.0, 1.0):
        run = jax.jit(functools.partial(solver.run, num_iters=n_iterations, temperature=temperature))
        run(start).ftov_msgs.block_until_ready()
        print(best_time(lambda run=run: run(start).ftov_msgs.block_until_ready(), 0.5, 3) / n_iterations)


if __name__ == "__main__":
    main()
