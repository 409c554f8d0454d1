"""Chains that mix under strong coupling: cluster moves, and ladders of temperatures that trade clusters."""

import math
from dataclasses import dataclass

import numpy as np

from perturbmap._context import Context
from perturbmap._core.base import Run
from perturbmap._types import Floats, Labels
from perturbmap.inference.chains import LANES, Sampler, State, pack, unpack
from perturbmap.inference.tally import Tally, most_parts
from perturbmap.perturbation.noise import Noise
from perturbmap.perturbation.runner import Keep, run_draws

SWEEPS_PER_STEP = 2
# Full noise flips far more large domains than the model does, and no chain could undo that in time.
START_NOISE = 0.3
SWEEPS_PER_DRAW = 6
# Warming shrinks the free energy of a domain's wall faster than the couplings, so the fields keep pace.
FIELD_POWER = 1.25
# What a broken hard constraint costs on the warm rungs, before their own scaling.
SOFT_COST = 12.0
PROBE_STEPS, PROBE_RATIO, MOST_PROBES = 8, 0.7, 20
MOST_MEMORY = 0.4
LEAST_TEMPERED_SWEEPS = 3000
WIDEST_RATIO, NARROWEST_RATIO, MOST_RUNGS = 0.78, 0.93, 32
ENOUGH_STEPS = 2000


@dataclass
class Ladders:
    """Independent ladders of batches, whose first rungs sample the model. A ladder may have one rung."""

    sampler: Sampler
    betas: Floats
    state: State  # (n_ladders, n_rungs, n_variables, LANES)

    @property
    def n_parts(self) -> int:
        return len(self.state)

    @property
    def _cluster_work(self) -> float:
        model = self.sampler.model
        return (model.n_variables + model.n_edges) * (80 if self.sampler.kernel.binary else 200)

    @property
    def _periods(self) -> Labels:
        """Cluster moves get about half of a lone rung's time. On a ladder they do most at its ends."""
        periods = np.zeros(len(self.betas), np.int32)
        periods[-1] = 1
        periods[0] = np.clip(self._cluster_work / (SWEEPS_PER_STEP * self.sampler.kernel.work), 1, 4)
        return periods

    @property
    def work(self) -> float:
        """Of one step of all the ladders."""
        periods = self._periods
        n_moves = float((1 / periods[periods > 0]).sum()) + (len(periods) - 1) / 3
        sweeping = len(periods) * SWEEPS_PER_STEP * self.sampler.kernel.work
        return self.n_parts * (sweeping + n_moves * self._cluster_work)

    def part(self, first: int, count: int) -> "Ladders":
        return Ladders(self.sampler, self.betas, self.state[first : first + count].copy())

    def advance(self, n_steps: int, key: bytes, run: Run, first: int = 0, tally: Tally | None = None) -> None:
        """`first` is the number of the first of these ladders, when they are a part of more."""
        betas = self.betas
        ceilings = np.where(betas < 1, SOFT_COST if self.sampler.kernel.wide else math.inf, math.inf)
        heats = np.stack([betas**FIELD_POWER, betas, np.zeros(len(betas)), ceilings], axis=1)
        weights = np.ones((self.n_parts, LANES), np.float32)
        records = (None, None) if tally is None else tally.records(weights, n_steps * SWEEPS_PER_STEP)
        self.sampler.kernel.climb(
            self.state, heats, self._periods, SWEEPS_PER_STEP, n_steps, key, first, weights, *records, run
        )

    def repair(self, run: Run) -> bool:
        """Replace the first rungs' forbidden labellings by possible ones. False if there are none."""
        cold = np.ascontiguousarray(self.state[:, 0])
        possible = self.sampler.gaps(cold, run) > -math.inf
        if possible.any() and not possible.all():
            labels = unpack(cold, self.sampler.model.shape)
            labels[~possible] = labels[np.resize(np.flatnonzero(possible), np.count_nonzero(~possible))]
            self.state[:, 0] = pack(labels)
        return bool(possible.any())


def perturbed_start(sampler: Sampler, work: float, context: Context) -> State:
    """A batch of perturbed draws, or of quickly cooled chains where even a few draws cost too much."""
    model, affordable = sampler.model, work / (SWEEPS_PER_DRAW * sampler.kernel.work)
    if affordable >= 4:
        noise = Noise(context.key(), scale=START_NOISE)
        return pack(
            run_draws(model, LANES if affordable >= LANES else 4, "auto", noise, Keep.LABELS, context).labels
        )
    state = pack(model.unary.argmin(axis=-1)[None].astype(np.int32))
    with context.run() as run:
        sampler.sweep(state, [0.25, 0.5], context.key(), run)
    return state


def _memory(sampler: Sampler, beta: float, context: Context, run: Run) -> tuple[float, State]:
    """How much of their differences chains from random labellings keep for a few steps, from 0 to 1."""
    ladder = Ladders(sampler, np.array([beta]), np.zeros((1, 1, sampler.model.n_variables, LANES), np.uint16))
    sampler.sweep(ladder.state[0], [0.0], context.key(), run)
    ladder.advance(PROBE_STEPS, context.key(), run)
    deviations = []
    for _ in range(2):
        tally = Tally.empty(sampler, 1, edges=False)
        ladder.advance(PROBE_STEPS, context.key(), run, tally=tally)
        deviations.append(tally.sums - tally.sums.mean(axis=-1, keepdims=True))
    early, late = deviations
    kept, scale = (float(np.sum(terms, dtype=np.float64)) for terms in (early * late, early**2 + late**2))
    return 2 * kept / (scale + 1e-3), ladder.state[0]


def ladders_for(sampler: Sampler, start: State, work: float, edges: bool, context: Context) -> Ladders:
    """Ladders from a start, which reach up to where chains forget quickly if `work` can pay for that."""
    hottest, hot_state = 1.0, start
    if work >= LEAST_TEMPERED_SWEEPS * sampler.kernel.work:
        with context.run() as run:
            for probe in range(MOST_PROBES):
                hottest = PROBE_RATIO**probe
                memory, hot_state = _memory(sampler, hottest, context, run)
                if memory < MOST_MEMORY:
                    break

    def spaced(ratio: float) -> Ladders:
        n_rungs = min(1 + math.ceil(math.log(hottest) / math.log(ratio)), MOST_RUNGS)
        return Ladders(sampler, np.geomspace(1, hottest, n_rungs), np.stack([start] * n_rungs, axis=1))

    # Spare work goes first to closer rungs, and then to more ladders.
    ladder = spaced(WIDEST_RATIO)
    spare = max(work / (ENOUGH_STEPS * ladder.work), 1)
    ladder = spaced(min(WIDEST_RATIO ** (1 / spare), NARROWEST_RATIO))
    if len(ladder.betas) > 1:
        ladder.state[:, -1] = hot_state
    wanted = work / ladder.work / (ENOUGH_STEPS if len(ladder.betas) > 1 else ENOUGH_STEPS / 20)
    n_ladders = min(2 ** int(math.log2(max(wanted, 1))), most_parts(sampler, edges))
    return Ladders(sampler, ladder.betas, np.repeat(ladder.state, n_ladders, axis=0))
