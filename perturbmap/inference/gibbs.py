"""Marginals and samples from Markov chains.

On a lattice that contracts well, every short chain starts from a fresh weighted draw of the guide. Otherwise
long chains start from perturbed draws, and are tempered where they would not mix.
"""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from perturbmap._context import KEY_BYTES, Context
from perturbmap._core.base import Run
from perturbmap._types import Floats, Labels
from perturbmap.inference.chains import LANES, Sampler, budget, pack, unpack
from perturbmap.inference.lattice import Guide, guide_for
from perturbmap.inference.results import Marginals, Samples
from perturbmap.inference.tally import Tally, joined, most_parts
from perturbmap.inference.tempering import Ladders, ladders_for, perturbed_start
from perturbmap.model import MRF

# Runs end early once the standard errors, summed over a variable's labels, are this small on average.
SMALL_ERROR = 0.002
PILOT_BATCHES, MOST_PILOT_STEPS = 4, 256
LEAST_STEPS = 4
# Keeps the rounding of a tally's float32 sums far below their noise.
MOST_STEPS_AT_ONCE, LEAST_ROUNDS = 2048, 16
SWEEPS_PER_DRAW = 4
GUIDED_SHARE = 0.6
LEAST_EFFICIENCY = 0.25
MOST_THINNING = 32
LABELS_AT_ONCE = 2**26


def _derived(key: bytes, index: int) -> bytes:
    return hashlib.blake2b(b"%d" % index, key=key, digest_size=KEY_BYTES).digest()


@dataclass(frozen=True)
class _Draws:
    """Chains of a few sweeps from weighted draws, which advance and are tallied as `Ladders` are."""

    guide: Guide
    n_parts: int
    usual_log_weight: float
    efficiency: float  # the effective share of the draws

    @property
    def sampler(self) -> Sampler:
        return self.guide.sampler

    @property
    def work(self) -> float:
        return self.n_parts * (self.guide.work + SWEEPS_PER_DRAW * self.sampler.kernel.work)

    def part(self, first: int, count: int) -> "_Draws":
        return _Draws(self.guide, count, self.usual_log_weight, self.efficiency)

    def advance(self, n_steps: int, key: bytes, run: Run, first: int, tally: Tally) -> None:
        heats, periods = np.array([1.0, 1.0, 0.0, math.inf]), np.zeros(1, np.int32)
        for step in range(n_steps):
            state, logs = self.guide.draw(self.n_parts, _derived(key, 2 * step), run, first)
            weights = (
                np.exp(np.minimum(logs - self.usual_log_weight, 60)).astype(np.float32).reshape(-1, LANES)
            )
            records = tally.records(weights, SWEEPS_PER_DRAW)
            self.sampler.kernel.climb(
                state[:, None], heats, periods, SWEEPS_PER_DRAW, 1, _derived(key, 2 * step + 1), first,
                weights, *records, run,
            )  # fmt: skip


def _chains_for(model: MRF, edges: bool, work: float, context: Context) -> _Draws | Ladders:
    sampler = Sampler(model)
    guide = guide_for(model, context, sampler)
    if guide is not None:
        with context.run() as run:
            state, logs = guide.draw(PILOT_BATCHES, context.key(), run)
        if (top := float(logs.max())) > -math.inf:
            weights = np.exp(logs - top)
            efficiency = float(weights.mean() ** 2 / np.mean(weights**2))
            if efficiency >= LEAST_EFFICIENCY:
                return _Draws(guide, max(most_parts(sampler, edges), 2), top, efficiency)
            start = pack(unpack(state, model.shape)[np.argsort(-logs, kind="stable")[:LANES]])
            return ladders_for(sampler, start, work, edges, context)
    return ladders_for(sampler, perturbed_start(sampler, work, context), work, edges, context)


def _burn_in(ladders: Ladders, n_steps: int, most_steps: int, context: Context) -> None:
    """Goes on beyond `n_steps` only while no chain has found a possible labelling."""
    with context.run() as run:
        ladders.repair(run)
        for _ in range(max(most_steps // n_steps, 1)):
            ladders.advance(n_steps, context.key(), run)
            if ladders.repair(run):
                return
    raise ValueError(
        "model: the chains found no labelling that meets its hard constraints, and there may be none; "
        "raise effort to search for longer"
    )


@dataclass(frozen=True)
class _Stretch:
    """Some steps of some chains, in rounds."""

    chains: _Draws | Ladders
    n_steps: int
    edges: bool
    key: bytes

    @property
    def n_rounds(self) -> int:
        return max(-(-self.n_steps // MOST_STEPS_AT_ONCE), min(LEAST_ROUNDS, self.n_steps))


def _tally_parts(job: _Stretch, first: int, count: int, run: Run, by_round: bool = False) -> Tally:
    chains, n_rounds = job.chains.part(first, count), job.n_rounds
    total = Tally.empty(chains.sampler, count, job.edges)
    for index in range(n_rounds):
        tally = Tally.empty(chains.sampler, count, job.edges) if job.n_steps > MOST_STEPS_AT_ONCE else total
        chains.advance((job.n_steps + index) // n_rounds, _derived(job.key, index), run, first, tally)
        if tally is not total:
            total.add(tally)
        run.advance(1 if by_round else count * (index == n_rounds - 1))
    return total


def _steps_needed(chains: _Draws | Ladders, most_steps: int, context: Context) -> int:
    """As many as a pilot run says will make the errors small, within the limit."""
    n_steps = min(most_steps // 8, MOST_PILOT_STEPS if isinstance(chains, Ladders) else 4)
    if n_steps == 0 or (isinstance(chains, Ladders) and n_steps < LEAST_STEPS):
        return most_steps
    tally = Tally.empty(chains.sampler, chains.n_parts, edges=False)
    with context.run() as run:
        chains.advance(n_steps, context.key(), run, 0, tally)
    error = (
        float(tally.shares()[1].sum()) * (1 + chains.sampler.kernel.binary) / chains.sampler.model.n_variables
    )
    return int(min(n_steps * max((error / SMALL_ERROR) ** 2, 4) * context.effort + 1, most_steps - n_steps))


def marginals(model: MRF, edges: bool, context: Context) -> Marginals:
    """Averages of each variable's distribution given its neighbours (Rao-Blackwellised).

    They tend to the truth as effort grows. `standard_error` comes from the disagreement of independent
    chains, so it shows chains that are stuck apart, but not a mode that all of them missed.
    """
    work = budget(model, context.effort)
    chains = _chains_for(model, edges, work, context)
    if isinstance(chains, _Draws):
        n_steps = _steps_needed(chains, math.ceil(GUIDED_SHARE * work / chains.work), context)
    else:
        most_steps = max(int(work / chains.work), LEAST_STEPS)
        _burn_in(chains, min(-(-most_steps // 8), MOST_PILOT_STEPS), most_steps, context)
        n_steps = _steps_needed(chains, most_steps, context)
        if n_steps >= 2 * LEAST_STEPS:
            _burn_in(chains, n_steps // 8, 0, context)
            n_steps -= n_steps // 8
    job = _Stretch(chains, n_steps, edges, context.key())
    if context.cluster is not None:
        return joined(context.spread(_tally_parts, job, chains.n_parts, "batch")).marginals(model)
    with context.run(job.n_rounds, "round") as run:
        return _tally_parts(job, 0, chains.n_parts, run, by_round=True).marginals(model)


def _resample_batches(job: tuple[Guide, int, bytes], first: int, count: int, run: Run) -> Labels:
    """Each sample is one of a few draws of the guide, picked by weight and then swept."""
    guide, n_draws, key = job
    n, lanes = guide.sampler.model.n_variables, np.arange(LANES)
    labels = np.empty((count, LANES, n), np.int32)
    step = max(LABELS_AT_ONCE // (n * LANES * n_draws), 1)
    for done in range(0, count, step):
        size, batch = min(step, count - done), first + done
        state, logs = guide.draw(size * n_draws, key, run, batch * n_draws)
        # Philox gives four numbers for each count, so a batch's noise does not depend on its range.
        bits = np.random.Philox(key=int.from_bytes(_derived(key, 0)), counter=batch * n_draws * LANES // 4)
        scores: Floats = logs + np.random.Generator(bits).gumbel(size=len(logs))
        picks = scores.reshape(size, n_draws, LANES).argmax(axis=1) + n_draws * np.arange(size)[:, None]
        ladders = Ladders(guide.sampler, np.ones(1), pack(state[picks, :, lanes].reshape(-1, n))[:, None])
        ladders.advance(1, _derived(key, 1), run, batch)
        labels[done : done + size] = ladders.state[:, 0].transpose(0, 2, 1)
        run.advance(size)
    return labels.reshape(-1, n)


def _thin_parts(job: tuple[Ladders, int, int, bytes], first: int, count: int, run: Run) -> Labels:
    ladders, n_rounds, n_steps, key = job
    ladders = ladders.part(first, count)
    labels = np.empty((n_rounds, count, LANES, ladders.sampler.model.n_variables), np.int32)
    for index in range(n_rounds):
        ladders.advance(n_steps, _derived(key, index), run, first)
        labels[index] = ladders.state[:, 0].transpose(0, 2, 1)
    run.advance(count)
    return labels


def sample(model: MRF, n_samples: int, context: Context) -> Samples:
    """Labellings whose law tends to the model's as effort grows. Those from one chain are correlated."""
    work, n_batches = budget(model, context.effort) / 2, -(-n_samples // LANES)
    chains = _chains_for(model, False, work, context)
    if isinstance(chains, _Draws):
        # The bias of picking by weight is about the weights' relative variance over the number of draws.
        n_draws = 2 * math.ceil(context.effort * min(1 + 100 * (1 / chains.efficiency - 1), 64) - 0.5 + 1e-9)
        job = chains.guide, max(n_draws, 2), context.key()
        labels = np.concatenate(list(context.spread(_resample_batches, job, n_batches, "batch")))
    else:
        most_steps = max(int(work / chains.work), LEAST_STEPS)
        n_steps = min(most_steps, math.ceil(2 * MOST_PILOT_STEPS * context.effort))
        _burn_in(chains, n_steps, most_steps, context)
        thinning = int(np.clip(most_steps // 32, 1, math.ceil(MOST_THINNING * context.effort)))
        rounds = chains, -(-n_batches // chains.n_parts), thinning, context.key()
        labels = np.concatenate(list(context.spread(_thin_parts, rounds, chains.n_parts, "batch")), axis=1)
    return Samples(labels.reshape(-1, *model.shape)[:n_samples], False, "gibbs")
